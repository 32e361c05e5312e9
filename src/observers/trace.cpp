// Recording only appends each event to a shard's log. Pairing events into spans and counting the
// queue is left to trace_json.cpp, when the trace is written.
//
// A full trace drops all later events and not the oldest. What it holds is then a true prefix of
// what happened, so the queue's length is exact and no run lacks its wait.
//
// The runs that are under way are listed apart, full or not, so that `clear` can record them anew.

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <deque>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <utility>

#include <taskgate/observers.hpp>

#include "../platform/compiler.hpp"
#include "sharded.hpp"
#include "trace_json.hpp"

namespace taskgate {
namespace {

using detail::trace_event;
using step = trace_event::step;

constexpr std::size_t longest_name = 1024;
/// Shards draw on the budget this much at a time, so that they seldom meet there.
constexpr std::uint64_t ration = 2048;
/// An event's share of its deque's blocks and index is under 2 bytes.
constexpr std::uint64_t event_cost = sizeof(trace_event) + 2;
/// The string, and the allocator's header and rounding.
constexpr std::uint64_t name_cost = sizeof(std::string) + 32;
static_assert(event_cost + name_cost + longest_name <= ration);

struct open_run {
    trace_event start;
    std::string name;
};

/// False if the task is not among `runs`.
bool close_run(std::vector<open_run>& runs, std::uint64_t task) {
    const auto found = std::find_if(runs.rbegin(), runs.rend(),
                                    [&](const open_run& run) { return run.start.task == task; });
    if (found == runs.rend()) return false;
    runs.erase(std::prev(found.base()));
    return true;
}

struct shard_log {
    std::deque<trace_event> events{};  // a vector would copy, and hold up to twice what it uses
    std::deque<std::string> names{};
    std::vector<std::int64_t> queue_changes{};   // by gate, of all events, dropped and cleared too
    std::vector<std::int64_t> queue_at_clear{};  // `queue_changes` before the first of `events`
    std::vector<open_run> runs{};
    task_event::time_point cleared_at{};
    std::uint64_t allowance = 0;
    std::uint64_t dropped = 0;
};

}  // namespace

struct trace::state {
    void record(const task_event& task, step what, task_event::time_point at,
                outcome result = outcome::succeeded) {
        const auto gate = static_cast<std::uint16_t>(gates.number_of(task.gate));
        // In place, since copying an event that was just written stalls the processor.
        const auto fill = [&](trace_event& event) {
            event.at = at;
            event.task = task.id;
            event.attempt = task.attempt;
            event.thread = detail::thread_number();
            event.gate = gate;
            event.what = what;
            event.result = result;
        };
        const std::string_view name = task.name.substr(0, longest_name);
        bool must_close = what == step::retried || what == step::ended;
        shards.update([&](shard_log& log) {
            if (must_close) must_close = !close_run(log.runs, task.id);
            if (log.queue_changes.size() <= gate) log.queue_changes.resize(gate + 1U);
            log.queue_changes[gate] += queue_change(what);
            if (what == step::started) {
                open_run& run = log.runs.emplace_back();
                fill(run.start);
                if (!name.empty()) run.name = name;
            }

            // Only a task's first event has its name, and `clear` may have taken that one.
            const bool may_be_first =
                what == step::queued || (what == step::started && task.queued <= log.cleared_at);
            append(log, may_be_first ? name : "", fill);
        });
        if (must_close) close_run_anywhere(task.id);
    }

    /// A gate tells of a run's end on the thread of its start, but a forwarding observer may not.
    TASKGATE_NOINLINE void close_run_anywhere(std::uint64_t task) {
        shards.visit_all([&](shard_log& log) { close_run(log.runs, task); });
    }

    template <class Fill>
    void append(shard_log& log, std::string_view name, Fill fill) {
        const bool new_name = !name.empty() && (log.names.empty() || log.names.back() != name);
        if (!pay(log, event_cost + (new_name ? name_cost + name.size() : 0))) {
            ++log.dropped;
            return;
        }
        if (new_name) log.names.emplace_back(name);
        trace_event& event = log.events.emplace_back();
        fill(event);
        event.name = name.empty() ? 0 : static_cast<std::uint32_t>(log.names.size());
    }

    bool pay(shard_log& log, std::uint64_t cost) {
        if (full.load(std::memory_order_relaxed)) return false;
        if (log.allowance < cost) {
            const std::uint64_t before = drawn.fetch_add(ration, std::memory_order_relaxed);
            log.allowance += std::min(ration, max_bytes - std::min(before, max_bytes));
        }
        if (log.allowance < cost) {
            full.store(true, std::memory_order_relaxed);
            return false;
        }
        log.allowance -= cost;
        return true;
    }

    detail::recording copy() {
        detail::recording all;
        all.queue_lengths.resize(detail::gate_names::limit + 1);
        shards.visit_all([&](const shard_log& log) {
            for (trace_event event : log.events) {
                if (event.name > 0) event.name += static_cast<std::uint32_t>(all.task_names.size());
                all.events.push_back(event);
            }
            all.task_names.insert(all.task_names.end(), log.names.begin(), log.names.end());
            for (std::size_t gate = 0; gate < log.queue_at_clear.size(); ++gate) {
                all.queue_lengths[gate] += log.queue_at_clear[gate];
            }
            all.dropped += log.dropped;
        });
        return all;
    }

    detail::sharded<shard_log> shards;
    // Both change under a shard's lock and order nothing. The gate orders a task's events, so once
    // one has found the trace full the later ones do too.
    alignas(128) std::atomic<std::uint64_t> drawn{0};
    alignas(128) std::atomic<bool> full{false};
    std::uint64_t max_bytes = 0;
    detail::gate_names gates;
};

trace::trace(trace_options options) : state_{std::make_unique<state>()} {
    if (options.max_bytes.value() == 0) {
        throw std::invalid_argument{"taskgate: max_bytes must be at least 1"};
    }
    state_->max_bytes = options.max_bytes.value();
}

trace::~trace() = default;

void trace::write(std::ostream& out) const { write_json(out, state_->copy(), state_->gates); }

void trace::save(const std::string& path) const {
    // Windows would take a plain string to be in its own code page.
    std::ofstream file{std::filesystem::path{std::u8string{path.begin(), path.end()}},
                       std::ios::binary};
    if (file) {
        write(file);
        file.close();
    }
    if (!file) {
        const int cause = errno;
        throw std::system_error{cause, std::generic_category(),
                                "taskgate: cannot write the trace to " + path};
    }
}

void trace::clear() {
    bool is_first = true;
    state_->shards.visit_all([&](shard_log& log) {
        if (std::exchange(is_first, false)) {
            state_->drawn.store(0, std::memory_order_relaxed);
            state_->full.store(false, std::memory_order_relaxed);
        }
        shard_log fresh{.queue_changes = log.queue_changes,
                        .queue_at_clear = log.queue_changes,
                        .runs = log.runs,
                        .cleared_at = task_event::time_point::clock::now()};
        for (open_run& run : fresh.runs) {
            run.start.what = step::running;
            state_->append(fresh, run.name, [&](trace_event& event) { event = run.start; });
        }
        log = std::move(fresh);
    });
}

std::uint64_t trace::dropped() const {
    std::uint64_t count = 0;
    state_->shards.visit_all([&](const shard_log& log) { count += log.dropped; });
    return count;
}

// Flattened, each hook keeps only its own step's part of `record`.

TASKGATE_FLATTEN void trace::on_queued(const task_event& task) {
    state_->record(task, step::queued, task.queued);
}

TASKGATE_FLATTEN void trace::on_start(const task_event& task) {
    state_->record(task, step::started, task.started);
}

void trace::on_retry(const task_event& task) { state_->record(task, step::retried, task.ended); }

TASKGATE_FLATTEN void trace::on_end(const task_event& task, outcome result) {
    state_->record(task, task.attempt > 0 ? step::ended : step::ended_waiting, task.ended, result);
}

}  // namespace taskgate
