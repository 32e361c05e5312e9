// One task at a time: how long it takes, how soon it starts, and what waiting for it costs.

#include "pause.hpp"
#include "peers.hpp"

namespace bench {
namespace {

constexpr std::size_t roomy_limit = 8;

auto round_trip(std::size_t limit) {
    return [=]<class Contender>(State& state) {
        Contender runner{limit};
        measure_latency(state, 100'000, 100ms, [&] {
            const auto start = clock::now();
            start_and_get(runner);
            return clock::now() - start;
        });
    };
}

/// From `post` to the task's first instruction, in a pool that has been idle for a millisecond.
/// `blockers` tasks go just before it and end only after it has begun.
auto start_latency(std::size_t blockers) {
    return [=]<class Contender>(State& state) {
        Contender runner{roomy_limit};
        measure_after_pause(state, 300, [&] {
            std::promise<clock::time_point> begin;
            const std::shared_future begun = begin.get_future().share();
            tally done{blockers + 1};
            for (std::uint64_t n = 2; n <= blockers + 1; ++n) {
                runner.start([&, n] {
                    begun.wait();
                    done.count(n);
                });
            }
            const auto posted = clock::now();
            runner.start([&] {
                begin.set_value(clock::now());
                done.count(1);
            });
            done.wait();
            return begun.get() - posted;
        });
    };
}

void measure_cpu(State& state, const std::function<void()>& body) {
    seconds used{};
    const seconds time = time_once(state, [&] { used = cpu_time_of(body); });
    state.counters["cpu_percent"] = 100 * used / time;
}

constexpr auto trickle = []<class Contender>(State& state) {
    constexpr std::uint64_t tasks = 250;
    Contender runner{roomy_limit};
    run_batch(runner, 1);
    measure_cpu(state, [&] {
        tally done{tasks};
        const auto start = clock::now();
        for (std::uint64_t n = 1; n <= tasks; ++n) {
            std::this_thread::sleep_until(start + n * 1ms);
            runner.start(counting_task<trivial>{{}, n, &done});
        }
        done.wait();
    });
};

constexpr auto idle = []<class Contender>(State& state) {
    Contender runner{roomy_limit};
    run_batch(runner, 1000);
    std::this_thread::sleep_for(50ms);
    measure_cpu(state, [] { std::this_thread::sleep_for(200ms); });
};

void compare_cpu(const std::string& name, auto body) {
    compare_posts(name, body);
    add_contender<verb::post, same_thread>("post/" + name + "/reference.no_pool", body);
}

}  // namespace

void add_cases() {
    for (const std::size_t limit : {1U, 8U}) {
        compare_futures("round_trip/" + param("limit", limit), round_trip(limit));
        compare_futures("make_use_destroy/" + param("limit", limit), make_use_destroy(limit));
    }
    add_gate_posts("start/blocked_ahead:0", start_latency(0));
    compare_posts("start/blocked_ahead:1", start_latency(1));
    add_gate_posts("start/blocked_ahead:7", start_latency(7));
    compare_cpu("one_per_ms", trickle);
    compare_cpu("idle", idle);
}

}  // namespace bench
