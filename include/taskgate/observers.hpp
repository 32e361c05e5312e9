#pragma once

// The observers that come with the library. One may serve many gates, which it tells apart by name,
// and every member may be called from any thread while they run.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <taskgate/observer.hpp>
#include <taskgate/printable.hpp>
#include <taskgate/quantities.hpp>

namespace taskgate {

/// An observer that tells each of `parts` in turn. If some throw, the rest still hear, and the
/// first exception goes to the gate's `on_error`. Null parts are left out; if all are, so is this.
[[nodiscard]] std::shared_ptr<observer> combine(std::vector<std::shared_ptr<observer>> parts);

/// How many spans of time fell into each range.
struct histogram {
    struct bucket {
        /// Inclusive. The last bucket's is infinite.
        std::chrono::duration<double> up_to{};
        /// The spans that fit no earlier bucket.
        std::uint64_t count = 0;
    };

    std::vector<bucket> buckets{};
    std::uint64_t count = 0;
    std::chrono::duration<double> sum{};
};

/// Counts tasks and how long they wait and run, and reads each gate's limit, permits and queue.
class metrics final : public observer {
public:
    /// With buckets from 10 microseconds to 5 minutes.
    metrics();
    /// Throws `std::invalid_argument` unless the bounds are positive, finite and ascending.
    explicit metrics(const std::vector<duration>& bucket_bounds);
    ~metrics() override;

    /// One span for each attempt, of all gates together.
    [[nodiscard]] histogram wait_times() const;
    [[nodiscard]] histogram run_times() const;
    /// In Prometheus's text format, with the gate's name as a label. It takes a snapshot of each
    /// gate. Serve it as `text/plain; version=0.0.4; charset=utf-8`.
    [[nodiscard]] std::string prometheus() const;

    void on_open(const observed_gate& gate) override;
    void on_close(const observed_gate& gate) override;
    void on_queued(const task_event& task) override;
    void on_start(const task_event& task) override;
    void on_retry(const task_event& task) override;
    void on_end(const task_event& task, outcome result) override;

private:
    struct state;
    std::unique_ptr<state> state_;
};

struct trace_options {
    /// Events that do not fit are dropped and counted. A task takes about 100 bytes.
    bound max_bytes = 64 << 20;
};

/// Records each task's wait and run, and the queue's length, for Perfetto or chrome://tracing.
class trace final : public observer {
public:
    explicit trace(trace_options options = {});
    ~trace() override;

    /// Writes what was recorded so far as JSON. Tasks do not wait for the stream.
    void write(std::ostream& out) const;
    /// As `write`, to a file. Throws `std::system_error` if that fails.
    void save(const std::string& path) const;
    /// Forgets all but the runs that are under way, and so makes room to record again.
    void clear();
    /// Events since the trace filled up.
    [[nodiscard]] std::uint64_t dropped() const;

    void on_queued(const task_event& task) override;
    void on_start(const task_event& task) override;
    void on_retry(const task_event& task) override;
    void on_end(const task_event& task, outcome result) override;

private:
    struct state;
    std::unique_ptr<state> state_;
};

struct progress_options {
    /// How many tasks will come. Without it there is no bar and no time left.
    bound total{};
    /// By default the name of the first gate that is heard from.
    std::string label{};
    /// Must stay open until `finish`. If it is not a terminal it gets plain lines.
    std::FILE* out = stderr;
    /// Between updates. By default 100 ms on a terminal, and else 5 s.
    std::optional<duration> interval{};
};

/// Shows count, rate, failures and time left. It draws on a thread of its own, so no task waits for
/// the terminal.
class progress_bar final : public observer {
public:
    explicit progress_bar(const progress_options& options = {});
    /// Calls `finish`.
    ~progress_bar() override;

    void set_total(bound total);
    /// For a task that returns its error instead of throwing it.
    void count_failure();
    /// Writes one line above the bar, through `printable`.
    void print(std::string_view line);
    /// Writes the last update. Later calls do nothing.
    void finish();

    void on_queued(const task_event& task) override;
    void on_end(const task_event& task, outcome result) override;

private:
    struct state;
    std::unique_ptr<state> state_;
};

}  // namespace taskgate
