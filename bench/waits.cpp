// Tasks that wait for tasks: recursion, and what a wait costs as more are blocked at once.

#include <latch>

#include <oneapi/tbb/task_group.h>

#include "contender.hpp"

namespace bench {
namespace {

constexpr std::size_t leaves = 1 << 14;

/// Sums the leaves from `first` on, with a task for one half and a call for the other.
template <class Contender>
std::uint64_t sum_by_halves(Contender& runner, std::uint64_t first, std::size_t count) {
    if (count == 1) return first;
    auto left =
        runner.start([&runner, first, count] { return sum_by_halves(runner, first, count / 2); });
    const std::uint64_t right = sum_by_halves(runner, first + count / 2, count / 2);
    return left.get() + right;
}

std::uint64_t sum_by_task_groups(std::uint64_t first, std::size_t count) {
    if (count == 1) return first;
    std::uint64_t left = 0;
    tbb::task_group half;
    half.run([&] { left = sum_by_task_groups(first, count / 2); });
    const std::uint64_t right = sum_by_task_groups(first + count / 2, count / 2);
    half.wait();
    return left + right;
}

void add_recursion() {
    add_gate_futures("recursion", []<class Contender>(State& state) {
        Contender runner{cores()};
        measure_speed(state, leaves, [&](std::size_t count) {
            const auto sum = [&] { return sum_by_halves(runner, 1, count); };
            require(runner.start(sum).get() == sum_to(count), "every leaf was added");
        });
    });
    add("future/recursion/task_group", [](State& state) {
        measure_speed(state, leaves, [](std::size_t count) {
            require(sum_by_task_groups(1, count) == sum_to(count), "every leaf was added");
        });
    });
}

/// `wait_for(gate, futures, i)` is what waiter i does once all have a thread. The figure is the
/// process's CPU time from then on, for each waiter.
void add_waiters(const std::string& name, auto wait_for) {
    for (const std::size_t count : {1'000U, 10'000U}) {
        add(name + "/" + param("waiters", count) + "/taskgate.spawn", [=](State& state) {
            taskgate::gate limit{{.concurrency = count + 2, .per_key = 1}};
            std::vector<taskgate::future<void>> waiters(count);
            std::latch all_run{static_cast<std::ptrdiff_t>(count) + 1};
            std::latch all_wait{static_cast<std::ptrdiff_t>(count)};
            std::promise<void> go;
            const std::shared_future<void> gone = go.get_future().share();
            limit.with({.key = "busy"}).post([&] { all_run.count_down(), all_wait.wait(); });
            for (std::size_t i = 0; i < count; ++i) {
                waiters[i] = limit.spawn([&, i] {
                    all_run.count_down();
                    gone.wait();
                    all_wait.count_down();
                    wait_for(limit, waiters, i);
                });
            }
            all_run.wait();
            const seconds cpu =
                cpu_time_of([&] { time_once(state, [&] { go.set_value(), limit.wait_idle(); }); });
            require(limit.stats().failed == 0, "no wait fails");
            report_speed(state, cpu, count);
        });
    }
}

}  // namespace

void add_cases() {
    add_recursion();
    const auto wait_for_key = [](const taskgate::gate& limit, auto& /*waiters*/,
                                 std::size_t /*i*/) {
        limit.with({.key = "busy"}).spawn([] {}).get();
    };
    add_waiters("one_key", wait_for_key);
    add_waiters("chain", [=](const taskgate::gate& limit, auto& waiters, std::size_t i) {
        i == 0 ? wait_for_key(limit, waiters, i) : waiters[i - 1].wait();
    });
    // What those threads cost if they only wake and end.
    add_waiters("no_wait",
                [](const taskgate::gate& /*limit*/, auto& /*waiters*/, std::size_t /*i*/) {});
}

}  // namespace bench
