// Parses a large text file on every core, and takes its records in order. A pool with a queue of
// futures is left out: it is half again as slow as the pipelines.

#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <utility>

#include <oneapi/tbb/parallel_pipeline.h>
#include <taskgate/gate.hpp>
#ifdef TASKGATE_BENCH_TASKFLOW
#include <taskflow/taskflow.hpp>
// Needs the header above.
#include <taskflow/algorithm/pipeline.hpp>
#endif

#include "jobs.hpp"
#include "sales_log.hpp"

namespace bench {
namespace {

/// How many pieces may be read and not yet in the ledger.
std::size_t window() { return 4 * cores(); }

// user code: parse/taskgate.stream
void with_stream(const sales_log& log, ledger& books) {
    const taskgate::gate limit{cores()};
    const auto parse = [&](std::size_t piece) { return log.parse(piece); };
    for (const sales& batch : limit.stream(log.pieces(), parse, {.window = window()})) {
        books.add(batch);
    }
}
// end of user code

// user code: parse/taskgate.for_each
/// Each task adds its own batch when its turn comes. Tasks start in order, so the turn does come.
void with_for_each(const sales_log& log, ledger& books) {
    std::mutex mutex;
    std::condition_variable_any moved_on;
    std::size_t turn = 0;
    const taskgate::gate limit{cores()};
    limit.for_each(log.pieces(), [&](std::stop_token stop, std::size_t piece, std::size_t index) {
        const sales batch = log.parse(piece);
        std::unique_lock lock{mutex};
        if (!moved_on.wait(lock, stop, [&] { return turn == index; })) return;
        books.add(batch);
        ++turn;
        moved_on.notify_all();
    });
}
// end of user code

// user code: parse/parallel_pipeline
void with_parallel_pipeline(const sales_log& log, ledger& books) {
    auto next = log.pieces().begin();
    const auto source = [&](tbb::flow_control& flow) -> std::size_t {
        if (next != log.pieces().end()) return *next++;
        flow.stop();
        return 0;
    };
    const auto parse = [&](std::size_t piece) { return log.parse(piece); };
    const auto sink = [&](const sales& batch) { books.add(batch); };
    using enum tbb::filter_mode;
    tbb::parallel_pipeline(window(), tbb::make_filter<void, std::size_t>(serial_in_order, source) &
                                         tbb::make_filter<std::size_t, sales>(parallel, parse) &
                                         tbb::make_filter<sales, void>(serial_in_order, sink));
}
// end of user code

#ifdef TASKGATE_BENCH_TASKFLOW
// user code: parse/taskflow
void with_taskflow(const sales_log& log, ledger& books) {
    std::vector<sales> lines(window());
    const auto source = [&](tf::Pipeflow& at) {
        if (at.token() == log.pieces().size()) at.stop();
    };
    const auto parse = [&](tf::Pipeflow& at) {
        lines[at.line()] = log.parse(log.pieces()[at.token()]);
    };
    const auto sink = [&](tf::Pipeflow& at) { books.add(std::exchange(lines[at.line()], {})); };
    tf::Pipeline pipeline{lines.size(), tf::Pipe{tf::PipeType::SERIAL, std::ref(source)},
                          tf::Pipe{tf::PipeType::PARALLEL, std::ref(parse)},
                          tf::Pipe{tf::PipeType::SERIAL, std::ref(sink)}};
    tf::Taskflow flow;
    flow.composed_of(pipeline);
    tf::Executor{cores()}.run(flow).get();
}
// end of user code
#endif

void on_one_thread(const sales_log& log, ledger& books) {
    for (const std::size_t piece : log.pieces()) books.add(log.parse(piece));
}

void add_parser(const std::string& contender, void (*job)(const sales_log&, ledger&)) {
    add("parse/" + contender, [=](State& state) {
        const sales_log log{128 << 20};
        ledger books;
        measure_job(state, [&] { job(log, books); });
        require(books == log.expected(), "every sale was parsed, in order");
    });
}

}  // namespace

void add_parse_job() {
    add_parser("taskgate.stream", with_stream);
    add_parser("taskgate.for_each", with_for_each);
    add_parser("parallel_pipeline", with_parallel_pipeline);
#ifdef TASKGATE_BENCH_TASKFLOW
    add_parser("taskflow", with_taskflow);
#endif
    add_parser("reference.one_thread", on_one_thread);
}

}  // namespace bench
