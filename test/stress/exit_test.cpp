// Gates with static storage, and `std::exit`. Each test's process ends while tasks are waiting.

#include <oneapi/tbb/task_arena.h>

#include "own_process.hpp"
#include "tour.hpp"

using namespace stress;
using namespace support;

namespace {

constinit std::atomic<int> owed{0};
constinit bool is_exiting_with_gates = false;

/// The gate is paused, so all this is left to its destructor.
void leave_work(gate& limit) {
    constexpr int tasks = 20;
    const auto parent = [&limit] {
        limit.with({.retry = {2, 100us}}).spawn(failing("again")).wait();
        limit.post([] { --owed; });
    };
    limit.pause();
    for (int i = 0; i < tasks; ++i) limit.post(parent);
    owed += tasks;
    is_exiting_with_gates = true;
}

/// It is made before, and destroyed after, every ordinary static object, the library's own too.
struct outermost {
    outermost() {
        // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread
        if (std::getenv("TASKGATE_STRESS_BEFORE_MAIN") != nullptr) leave_work(limit.emplace(2));
    }
    ~outermost() {
        limit.reset();
        if (!is_exiting_with_gates) return;
        insist(owed == 0, "a static gate drains at exit");
        play_every_scene();
    }

    std::optional<gate> limit;
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): the case under test
[[gnu::init_priority(101)]] outermost first_and_last;

/// Each `Number` is a static object of its own, made when it is first asked for.
template <int Number>
gate& static_gate() {
    static gate limit{Number};
    return limit;
}

gate& static_gate_with_an_arena() {
    static tbb::task_arena arena;
    static gate limit{{.concurrency = 2, .arena = &arena}};
    return limit;
}

gate& static_gate_with_threads() {
    static gate limit{{.concurrency = 2, .threads = taskgate::thread_options{}}};
    return limit;
}

[[noreturn]] void exit_now() { exit_with(completed); }

/// Each way runs in a process of its own, which has another static gate with work to drain.
void check_that_each_exits(const std::vector<job>& ways) {
    for (int way = 0; way < std::ssize(ways); ++way) {
        INFO("way ", way);
        CHECK(status_in_own_process(way, [&](int given) {
                  leave_work(static_gate<4>());
                  ways[static_cast<std::size_t>(given)]();
                  latch{}.wait();
              }) == completed);
    }
}

/// A task of `outer` waits for one of `inner`, which exits.
void exit_through(const gate& outer, const gate& inner) {
    outer.post([&inner] { inner.spawn(exit_now).wait(); });
}

}  // namespace

TEST_CASE("static gates drain at exit, whatever the order of their making and first use") {
    const auto use_in_order = [](int order) {
        std::array<gate& (*)(), 3> gates{static_gate<1>, static_gate<4>, static_gate_with_an_arena};
        std::rotate(gates.begin(), gates.begin() + order % 3, gates.end());
        if (order >= 3) std::swap(gates[0], gates[1]);
        for (const auto& each : gates) each();
        leave_work(first_and_last.limit.emplace(2));
        leave_work(static_gate<1>());
        leave_work(static_gate<4>());
        leave_work(static_gate_with_an_arena());
    };
    for (int order = 0; order < 6; ++order) {
        CHECK(status_in_own_process(order, use_in_order) == completed);
    }
}

TEST_CASE("a gate may be used before main, and drain after every other static object is gone") {
    // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment
    setenv("TASKGATE_STRESS_BEFORE_MAIN", "1", 1);
    in_own_process([] { REQUIRE(owed > 0); });
    unsetenv("TASKGATE_STRESS_BEFORE_MAIN");
    // NOLINTEND(concurrency-mt-unsafe)
}

TEST_CASE("the library's first use may come after main") {
    in_own_process([] { is_exiting_with_gates = true; });
}

TEST_CASE("a process may exit while a gate that is never destroyed is busy") {
    in_own_process([] {
        static const gate& limit = *new gate{4};
        static void (*const relay)() = [] { limit.with({.start_within = 1h}).post(relay); };
        for (int i = 0; i < 8; ++i) relay();
        wait_until([] { return limit.stats().succeeded > 100; });
    });
}

// Not with `.arena`: oneTBB 2021.8 crashes when one of its workers exits, with or without a gate.
TEST_CASE("std::exit from a task does not hang, and other static gates still drain") {
    check_that_each_exits({
        [] { static_gate<1>().spawn(exit_now).wait(); },
        [] { gate{2}.post(exit_now); },
        [] { static_gate<1>().spawn([] { static_gate<1>().spawn(exit_now).wait(); }).wait(); },
        [] { static_gate<1>().for_each(numbers(100), [](int /*item*/) { exit_now(); }); },
        [] { static_gate<1>().spawn(nothing).when_ready(exit_now); },
        [] {
            static taskgate::group members{static_gate<1>()};
            members.post(exit_now);
        },
    });
}

TEST_CASE("std::exit from a task ends the process, whichever gate's task waits for it") {
    check_that_each_exits({
        [] { static_gate_with_threads().spawn(exit_now).wait(); },
        [] { exit_through(static_gate_with_threads(), static_gate_with_threads()); },
        [] { static_gate<1>(), exit_through(static_gate<1>(), static_gate<2>()); },
        [] { static_gate<2>(), exit_through(static_gate<1>(), static_gate<2>()); },
        [] { exit_through(static_gate_with_threads(), static_gate<1>()); },
        [] { exit_through(static_gate<1>(), static_gate_with_threads()); },
        [] { static_gate<2>().post([] { static_gate<1>().submit(exit_now).wait(); }); },
        [] { static_gate<2>().post([] { gate{1}.post(exit_now); }); },
        [] {
            static_gate<3>().post([] {
                static_gate<2>().spawn([] { static_gate<1>().spawn(exit_now).wait(); }).wait();
            });
        },
        [] {
            static const gate child{{.parent = &static_gate<2>()}};
            exit_through(child, static_gate<2>());
        },
        [] {
            static const gate child{{.parent = &static_gate<2>()}};
            exit_through(static_gate<2>(), child);
        },
    });
}

// By default each of this program's many processes would sleep for a second at its exit.
extern "C" const char* __tsan_default_options() { return "atexit_sleep_ms=5"; }
