// A user's program. It reaches each library that the package must bring along.

#include <oneapi/tbb/task_arena.h>

#include <taskgate/gate.hpp>

#ifdef WITH_REDIS
#include <stdexcept>

#include <taskgate/redis.hpp>
#endif

int main() {
#ifdef WITH_REDIS
    try {
        (void)taskgate::redis::limit("not a URL", "name", {.concurrency = 1});
        return 1;
    } catch (const std::invalid_argument&) {  // Ignored: it is expected, and needs no server
    }
#endif
    tbb::task_arena arena;
    const taskgate::gate on_own_threads{2};
    const taskgate::gate in_arena{{.concurrency = 2, .arena = &arena}};
    const auto half = [] { return 21; };
    return on_own_threads.submit(half).get() + in_arena.spawn(half).get() == 42 ? 0 : 1;
}
