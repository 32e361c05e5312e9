// Streams, groups, permits, back-pressure and cancellation.

#include <algorithm>
#include <semaphore>

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <taskgate/group.hpp>

#include "contender.hpp"
#include "fair_semaphores.hpp"
#include "numbers.hpp"

namespace bench {
namespace {

template <class Work>
void run_pipeline(std::size_t items, std::size_t window, Work work) {
    using tbb::filter_mode;
    using number = std::uint64_t;
    number read = 0;
    number seen = 0;
    const auto source = [&](tbb::flow_control& flow) {
        if (read == items) flow.stop();
        return ++read;
    };
    const auto sink = [&](number result) { require(result == ++seen, "the results are in order"); };
    tbb::parallel_pipeline(window,
                           tbb::make_filter<void, number>(filter_mode::serial_in_order, source) &
                               tbb::make_filter<number, number>(filter_mode::parallel, work) &
                               tbb::make_filter<number, void>(filter_mode::serial_in_order, sink));
    require(seen == items, "every item came out");
}

/// `start` adds a member to `group`.
void run_group(auto& group, auto start, std::size_t members, auto work) {
    numbers results(members);
    for (std::uint64_t n = 1; n <= members; ++n) start([&, n] { results[n - 1] = work(n); });
    group.wait();
    require(std::reduce(results.begin(), results.end()) == sum_to(members), "every member ran");
}

/// `measure` takes the state and the batch. oneTBB's calling thread works too, as one of `width`.
void add_stream_and_group(const std::string& name, std::size_t width, auto work, auto measure) {
    const std::size_t window = std::max<std::size_t>(2 * width, 64);  // the default of `stream`
    const auto add_ours = [&](const std::string& full_name, auto batch) {
        add(full_name, [=](State& state) {
            const taskgate::gate limit{width};
            measure(state, [&](std::size_t items) { batch(limit, items); });
        });
    };
    const auto add_theirs = [&](const std::string& full_name, auto batch) {
        add(full_name, [=](State& state) {
            const tbb::global_control workers{tbb::global_control::max_allowed_parallelism, width};
            tbb::task_arena arena{static_cast<int>(width)};
            measure(state, [&](std::size_t items) { arena.execute([&] { batch(items); }); });
        });
    };

    add_ours("stream/" + name + "/taskgate.stream",
             [=](const auto& limit, std::size_t items) { run_stream(limit, items, window, work); });
    add_theirs("stream/" + name + "/parallel_pipeline",
               [=](std::size_t items) { run_pipeline(items, window, work); });
    add_ours("group/" + name + "/taskgate.group", [=](const auto& limit, std::size_t members) {
        taskgate::group group{limit};
        const auto start = [&](auto member) { group.post(member); };
        run_group(group, start, members, work);
    });
    add_theirs("group/" + name + "/task_group", [=](std::size_t members) {
        tbb::task_group group;
        const auto start = [&](auto member) { group.run(member); };
        run_group(group, start, members, work);
    });
}

/// Each of `threads` takes a slot and gives it back, again and again. `hold` does that once.
void measure_slots(State& state, std::size_t slots, std::size_t threads, auto hold) {
    std::atomic<std::size_t> holders = 0;
    const auto use = [&] {
        require(holders++ < slots, "the limit holds");
        --holders;
    };
    const auto batch = [&](std::size_t times) {
        for (std::size_t i = 0; i < times; ++i) hold(use);
    };
    measure_speed(state, 80'000, batch, threads);
}

template <class Semaphore>
void add_semaphore(const std::string& name, std::size_t slots, std::size_t threads) {
    add(name, [=](State& state) {
        Semaphore limit{static_cast<std::ptrdiff_t>(slots)};
        measure_slots(state, slots, threads, [&](auto use) {
            limit.acquire();
            use();
            limit.release();
        });
    });
}

void add_permits(std::size_t slots, std::size_t threads) {
    const std::string name = "permit/" + param("slots", slots) + "/" + param("threads", threads);
    add(name + "/taskgate.acquire", [=](State& state) {
        const taskgate::gate limit{slots};
        measure_slots(state, slots, threads, [&](auto use) {
            const taskgate::permit slot = limit.acquire();
            use();
        });
    });
    add_semaphore<queue_semaphore>(name + "/queue_semaphore", slots, threads);
    add_semaphore<ticket_semaphore>(name + "/ticket_semaphore", slots, threads);
    add_semaphore<std::counting_semaphore<>>(name + "/counting_semaphore", slots, threads);
}

/// Cancels the middle 5,000 tasks of a queue.
void add_cancel(std::size_t pending) {
    add("cancel/" + param("pending", pending) + "/taskgate.cancel", [=](State& state) {
        constexpr std::size_t victims = 5000;
        taskgate::gate limit{8};
        limit.pause();
        std::vector<taskgate::future<void>> queued(pending);
        for (auto& result : queued) result = limit.spawn([] {});
        require(queued.back().cancel(), "a task can be cancelled");  // pays for any lazy set-up
        const seconds time = time_once(state, [&] {
            for (std::size_t i = 0; i < victims; ++i) queued[(pending - victims) / 2 + i].cancel();
        });
        require(limit.clear_queue() == pending - victims - 1, "the cancelled tasks left the queue");
        report_speed(state, time, victims);
    });
}

}  // namespace

void add_cases() {
    add_stream_and_group("tiny", cores(), trivial{},
                         [](State& state, auto batch) { measure_speed(state, 50'000, batch); });
    for (const std::size_t micros : {1U, 10U, 100U, 1000U}) {
        add_stream_and_group(
            param("cpu_us", micros), cores(), computing{micros},
            [=](State& state, auto batch) { measure_computing(state, micros, batch); });
    }
    add_stream_and_group("blocking/limit:64", 64, blocking{},
                         [](State& state, auto batch) { measure_blocking(state, 64, 30, batch); });

    add_permits(1, 1);
    add_permits(4, 4);
    add_permits(2, 8);
    add_permits(1, 4);

    for (const std::size_t room : {16U, 1000U}) {
        add_gate_verbs(
            param("max_pending", room),
            batches_of(taskgate::gate_options{.concurrency = 8, .max_pending = room}, 20'000));
    }
    for (const std::size_t pending : {10'000U, 1'000'000U}) add_cancel(pending);
}

}  // namespace bench
