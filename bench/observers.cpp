// What each observer adds to a trivial task.

#include <cstdio>
#include <memory>

#include <taskgate/observers.hpp>

#include "contender.hpp"

namespace bench {
namespace {

/// One of each observer, of which a case uses some.
struct observers {
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> log{std::tmpfile(), std::fclose};
    std::shared_ptr<taskgate::metrics> metrics = std::make_shared<taskgate::metrics>();
    std::shared_ptr<taskgate::trace> trace = std::make_shared<taskgate::trace>();
    std::shared_ptr<taskgate::progress_bar> progress =
        std::make_shared<taskgate::progress_bar>(taskgate::progress_options{.out = log.get()});
};

using observer_ptr = std::shared_ptr<taskgate::observer>;

void add_observer(const std::string& name, observer_ptr (*choose)(const observers&)) {
    add_gate_verbs("observer:" + name, [=]<class Contender>(State& state) {
        const observers all;
        Contender runner{taskgate::gate_options{.concurrency = 8, .observer = choose(all)}};
        measure_speed(state, 50'000, [&](std::size_t tasks) {
            run_batch(runner, tasks);
            runner.pool.wait_idle();
            require(all.trace->dropped() == 0, "the trace recorded every task");
            all.trace->clear();
        });
    });
}

}  // namespace

void add_cases() {
    add_observer("none", [](const observers&) { return observer_ptr{}; });
    add_observer("empty", [](const observers&) { return std::make_shared<taskgate::observer>(); });
    add_observer("metrics", [](const observers& all) -> observer_ptr { return all.metrics; });
    add_observer("trace", [](const observers& all) -> observer_ptr { return all.trace; });
    add_observer("progress", [](const observers& all) -> observer_ptr { return all.progress; });
    add_observer("all", [](const observers& all) {
        return taskgate::combine({all.metrics, all.trace, all.progress});
    });
}

}  // namespace bench
