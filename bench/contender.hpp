#pragma once

// One way to drive gates and peers alike, so that they get the same work and the same wait.

#include <cstddef>
#include <cstdint>
#include <future>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <taskgate/gate.hpp>

#include "harness.hpp"

namespace bench {

enum class verb : std::uint8_t { submit, spawn, post };

/// A gate or a pool, and the verb that starts its tasks.
template <verb Verb, class Pool>
struct contender {
    static constexpr bool has_result = Verb != verb::post;

    template <class Options>
    explicit contender(Options options) : pool(std::move(options)) {}

    template <class Fn>
    auto start(Fn fn) {
        if constexpr (Verb == verb::post) {
            pool.post(std::move(fn));
        } else if constexpr (Verb == verb::spawn) {
            return pool.spawn(std::move(fn));
        } else if constexpr (requires { pool.submit(std::move(fn)); }) {
            return pool.submit(std::move(fn));
        } else {
            std::packaged_task<std::invoke_result_t<Fn>()> task{std::move(fn)};
            auto result = task.get_future();
            pool.post([task = std::move(task)]() mutable { task(); });
            return result;
        }
    }

    Pool pool;
};

/// Adds `body<Contender>(state)` as a benchmark.
template <verb Verb, class Pool, class Body>
void add_contender(const std::string& name, Body body) {
    add(name, [body](State& state) { body.template operator()<contender<Verb, Pool>>(state); });
}

template <class Gate = taskgate::gate, class Body>
void add_gate_futures(const std::string& name, Body body) {
    add_contender<verb::submit, Gate>("future/" + name + "/taskgate.submit", body);
    add_contender<verb::spawn, Gate>("future/" + name + "/taskgate.spawn", body);
}

template <class Gate = taskgate::gate, class Body>
void add_gate_posts(const std::string& name, Body body) {
    add_contender<verb::post, Gate>("post/" + name + "/taskgate.post", body);
}

template <class Gate = taskgate::gate, class Body>
void add_gate_verbs(const std::string& name, Body body) {
    add_gate_futures<Gate>(name, body);
    add_gate_posts<Gate>(name, body);
}

// Tasks are structs, since a lambda would spend bytes of a peer's inline storage on empty work.

template <class Work>
struct returning_task {
    [[no_unique_address]] Work work;
    std::uint64_t number;
    auto operator()() const { return work(number); }
};

template <class Work>
struct counting_task {
    [[no_unique_address]] Work work;
    std::uint64_t number;
    tally* done;
    void operator()() const { done->count(work(number)); }
};

/// Waits for a future, and returns the number of its task.
struct number_in {
    template <class Future>
    std::uint64_t operator()(Future& result) const {
        return result.get();
    }
};

/// Starts `tasks` tasks, waits for them all, and checks what they returned.
template <class Contender, class Work = trivial, class Read = number_in>
void run_batch(Contender& runner, std::size_t tasks, const Work& work = {}, Read read = {}) {
    if constexpr (Contender::has_result) {
        using task = returning_task<Work>;
        std::vector<decltype(runner.start(std::declval<task>()))> results;
        results.reserve(tasks);
        for (std::uint64_t n = 1; n <= tasks; ++n) results.push_back(runner.start(task{work, n}));
        std::uint64_t sum = 0;
        for (auto& result : results) sum += read(result);
        require(sum == sum_to(tasks), "every future holds its task's result");
    } else {
        tally done{tasks};
        for (std::uint64_t n = 1; n <= tasks; ++n)
            runner.start(counting_task<Work>{work, n, &done});
        done.wait();
    }
}

/// The body of the commonest case: `ns_per_task` for batches of `work`.
template <class Options, class Work = trivial, class Read = number_in>
auto batches_of(Options options, std::size_t tasks, std::size_t producers = 1, Work work = {},
                Read read = {}) {
    return [=]<class Contender>(State& state) {
        Contender runner{options};
        measure_speed(
            state, tasks, [&](std::size_t share) { run_batch(runner, share, work, read); },
            producers);
    };
}

template <class Contender>
void start_and_get(Contender& runner) {
    require(runner.start(returning_task<trivial>{{}, 1}).get() == 1, "the task ran");
}

inline auto make_use_destroy(std::size_t limit) {
    return [=]<class Contender>(State& state) {
        const Contender other{limit};  // keeps what a library sets up once for the whole process
        measure_speed(state, 20, [&](std::size_t pools) {
            for (std::size_t i = 0; i < pools; ++i) {
                Contender runner{limit};
                start_and_get(runner);
            }
        });
    };
}

}  // namespace bench
