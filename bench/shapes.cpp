// Loads that differ from the trivial batch in one way each.

#include <array>
#include <bit>
#include <stdexcept>

#include <taskgate/limit_function.hpp>
#include <taskgate/task_local.hpp>

#include "pause.hpp"
#include "peers.hpp"

namespace bench {
namespace {

constexpr std::size_t limit = 8;
constexpr std::size_t batch_size = 16'000;

/// Work that makes a task of `Bytes` with its number, and of 8 more with a tally.
template <std::size_t Bytes>
struct capturing {
    std::array<std::uint8_t, Bytes - sizeof(std::uint64_t)> payload{};
    std::uint64_t operator()(std::uint64_t number) const {
        return number + payload[number % payload.size()];
    }
};

template <std::size_t Bytes>
void add_capture() {
    const std::string name = param("capture_bytes", Bytes);
    const auto body = batches_of(limit, batch_size, 1, capturing<Bytes>{});
    compare_posts(name, body);
    add_gate_futures(name, body);
}

/// A result that owns memory, which one thread allocates and another frees.
template <class Container>
void add_result(const std::string& name) {
    const auto make = [](std::uint64_t number) {
        return std::pair{number, Container(100, typename Container::value_type{})};
    };
    const auto read = [](auto& result) { return result.get().first; };
    compare_futures("result:" + name, batches_of(limit, batch_size, 1, make, read));
}

void add_throwing() {
    struct failure {
        std::uint64_t number;
    };
    const auto fail = [](std::uint64_t number) -> std::uint64_t { throw failure{number}; };
    const auto read = [](auto& result) -> std::uint64_t {
        try {
            result.get();
        } catch (const failure& thrown) {
            return thrown.number;
        }
        return 0;
    };
    compare_futures("throwing", batches_of(limit, 4000, 1, fail, read));
}

// Cases that can, share this task type, which keeps the file quick to compile.
using any_work = std::function<std::uint64_t(std::uint64_t)>;

/// Each doubling of the length is half as common, from 1 µs to 4 ms.
std::uint64_t heavy_tailed(std::uint64_t number) {
    burn(std::size_t{1} << std::countr_zero(number));
    return number;
}

std::uint64_t sometimes_blocking(std::uint64_t number) {
    if (number % 200 == 0) std::this_thread::sleep_for(1ms);
    return number;
}

/// Only the bursts are timed. The gaps let the pool go to sleep.
constexpr auto bursts = []<class Contender>(State& state) {
    Contender runner{limit};
    measure_after_pause(state, 300, [&] {
        const auto start = clock::now();
        run_batch(runner, 100);
        return clock::now() - start;
    });
};

/// A binary tree, in which each task starts its children.
template <class Contender>
struct tree {
    void start(std::uint64_t node) {
        if (node > size) return;
        runner.start([this, node] {
            start(2 * node);
            start(2 * node + 1);
            done.count(node);
        });
    }

    Contender& runner;
    std::uint64_t size;
    tally done{size};
};

constexpr auto nested = []<class Contender>(State& state) {
    Contender runner{limit};
    measure_speed(state, batch_size, [&](std::size_t tasks) {
        tree<Contender> nodes{runner, tasks};
        nodes.start(1);
        nodes.done.wait();
    });
};

/// Each task reads the `std::future` of the one before, which is safe in a FIFO pool of one thread.
constexpr auto chained = []<class Contender>(State& state) {
    Contender runner{std::size_t{1}};
    const auto start = [&](any_work work) {
        return runner.start(returning_task<any_work>{std::move(work), 0}).share();
    };
    measure_speed(state, 4000, [&](std::size_t tasks) {
        auto last = start(trivial{});
        for (std::size_t i = 1; i < tasks; ++i) {
            last = start([last](std::uint64_t) { return burn(2), last.get() + 1; });
        }
        require(last.get() == tasks - 1, "each task saw the result before it");
    });
};

/// Deals tasks to many pools of limit 1 in turn.
template <class Contender>
class dealer {
public:
    static constexpr bool has_result = Contender::has_result;

    explicit dealer(std::size_t pools) {
        while (pools_.size() < pools) pools_.emplace_back(std::size_t{1});
    }
    auto start(auto fn) { return pools_[dealt_++ % pools_.size()].start(std::move(fn)); }

private:
    std::deque<Contender> pools_;
    std::size_t dealt_ = 0;
};

constexpr auto many_pools = []<class Contender>(State& state) {
    batches_of(std::size_t{1000}, batch_size).template operator()<dealer<Contender>>(state);
};

/// A gate whose tasks run on the workers of the caller's arena.
struct arena_gate : private worker_arena, public taskgate::gate {
    explicit arena_gate(std::size_t width)
        : worker_arena{width}, gate{{.concurrency = width, .arena = &arena}} {}
};

constexpr auto with_task_local = []<class Contender>(State& state) {
    const taskgate::task_local<std::uint64_t> one;
    const auto scope = one.set(1);
    const any_work work = [&](std::uint64_t number) { return number * *one.get(); };
    batches_of(limit, batch_size, 1, work).template operator()<Contender>(state);
};

void limited_function(State& state) {
    struct {
        auto start(returning_task<trivial> task) const { return function(task.number); }
        enum : bool { has_result = true };
        taskgate::limited_function<trivial> function = taskgate::limit_function(trivial{}, limit);
    } runner;
    measure_speed(state, batch_size, [&](std::size_t tasks) { run_batch(runner, tasks); });
}

}  // namespace

void add_cases() {
    compare_verbs("capture_bytes:8", batches_of(limit, batch_size));
    add_capture<64>();
    add_capture<512>();
    add_capture<4096>();
    add_result<std::string>("string");
    add_result<std::vector<int>>("vector");
    add_throwing();

    compare_verbs("std_function", batches_of(limit, batch_size, 1, any_work{trivial{}}));
    compare_posts("heavy_tail", batches_of(limit, 4096, 1, any_work{heavy_tailed}));
    compare_posts("blocking_and_tiny",
                  batches_of(limit, batch_size, 1, any_work{sometimes_blocking}),
                  unbounded::reference);

    compare_verbs("tasks:16", batches_of(limit, 16));
    compare_verbs("bursts_of_100", bursts);
    compare_verbs("producers:16", batches_of(limit, batch_size, 16));
    compare_posts("nested", nested);
    add_contender<verb::submit, taskgate::gate>("future/chained/taskgate.submit", chained);
    add_contender<verb::submit, locking_pool<false>>("future/chained/mutex", chained);
    add_contender<verb::submit, asio_pool>("future/chained/asio", chained);
    compare_posts("pools:1000", many_pools);

    for (const std::size_t tasks : {std::size_t{16}, batch_size}) {
        const std::string name = "arena/" + param("tasks", tasks);
        const auto body = batches_of(cores(), tasks);
        add_gate_verbs<arena_gate>(name, body);
        add_contender<verb::submit, tbb_enqueue>("future/" + name + "/tbb_enqueue", body);
        add_contender<verb::post, tbb_enqueue>("post/" + name + "/tbb_enqueue", body);
    }
    add_gate_verbs("unlimited", batches_of(taskgate::unlimited, batch_size));
    add_gate_verbs("task_local", with_task_local);
    add("future/limit_function/taskgate.submit", limited_function);
}

}  // namespace bench
