// Memory as the system counts it, in resident pages, and whether cost per task grows with the load.

#include <algorithm>

#include "numbers.hpp"
#include "peers.hpp"

namespace bench {
namespace {

/// A burst of small tasks piles up behind one that blocks, and then drains.
constexpr auto pending_burst = []<class Contender>(State& state) {
    constexpr std::uint64_t tasks = 500'000;
    Contender runner{std::size_t{1}};
    run_batch(runner, 1);
    std::promise<void> release;
    runner.start([released = release.get_future().share()] { released.wait(); });

    const double before = resident_bytes();
    const auto bytes_per_task = [&] { return std::max(0.0, resident_bytes() - before) / tasks; };
    time_once(state, [&] {
        tally done{tasks};
        for (std::uint64_t n = 1; n <= tasks; ++n)
            runner.start(counting_task<trivial>{{}, n, &done});
        state.counters["bytes_per_pending"] = bytes_per_task();
        release.set_value();
        done.wait();
    });
    const auto patience = clock::now() + 1s;
    while (bytes_per_task() > 1 && clock::now() < patience) std::this_thread::sleep_for(10ms);
    state.counters["bytes_kept_after"] = bytes_per_task();
};

/// One cold batch, so that every size pays for its pages.
void measure_growth(State& state, std::size_t tasks, const std::function<void()>& batch) {
    const double before = resident_bytes();
    report_speed(state, time_once(state, batch), tasks);
    state.counters["peak_bytes_per_task"] = (peak_bytes() - before) / static_cast<double>(tasks);
}

void add_unbounded_queue(std::size_t tasks) {
    const std::string name = "unbounded_queue/" + param("tasks", tasks);
    add_gate_verbs(name, [=]<class Contender>(State& state) {
        Contender runner{8};
        measure_growth(state, tasks, [&] { run_batch(runner, tasks); });
    });
    add("range/" + name + "/taskgate.map", [=](State& state) {
        const taskgate::gate limit{8};
        const numbers items = count_to(tasks);
        measure_growth(state, tasks, [&] {
            require(limit.map(items, trivial{}) == items, "the results are in input order");
        });
    });
}

/// The peak of the whole process.
void measure_peak(State& state, std::size_t tasks, const std::function<void()>& batch) {
    report_speed(state, time_once(state, batch), tasks);
    state.counters["peak_mib"] = peak_bytes() / mebibyte;
}

void add_bounded_queue(std::size_t tasks) {
    const std::string name = "bounded_queue/" + param("tasks", tasks);
    add_gate_posts(name, [=]<class Contender>(State& state) {
        Contender runner{taskgate::gate_options{.concurrency = 8, .max_pending = 1000}};
        measure_peak(state, tasks, [&] { run_batch(runner, tasks); });
    });
    add("range/" + name + "/taskgate.stream", [=](State& state) {
        const taskgate::gate limit{8};
        measure_peak(state, tasks, [&] { run_stream(limit, tasks, 1000, trivial{}); });
    });
}

}  // namespace

void add_cases() {
    compare_posts("pending_burst", pending_burst, unbounded::absent);
    for (const std::size_t tasks : {100'000U, 1'000'000U, 10'000'000U}) add_unbounded_queue(tasks);
    for (const std::size_t tasks : {1'000'000U, 10'000'000U}) add_bounded_queue(tasks);
}

}  // namespace bench
