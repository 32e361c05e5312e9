#pragma once

// How many workers a scheduler should have.
//
// By default, one for each task that may start. But every 64 starts the time between starts is
// measured. If it is about what a start costs under the lock, workers only fight over that, so one
// is enough. If it shows that tasks are too short to have blocked, one for each CPU is. While that
// holds workers back, the scheduler calls `check` on a timer, and finding the sample overdue ends
// it. A gate with no limit has a worker for each CPU, and one more for each that is blocked.
// Workers that are slow in user code other than tasks clog it: more would only queue behind them.
// Whatever holds its workers, it gets one more each time that no task has started for a while.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "../../base/time.hpp"
#include "../../platform/compiler.hpp"

namespace taskgate::detail {

/// How many threads may be in a slow `on_error`, observer or destructor before tasks wait.
inline constexpr std::size_t spare_threads = 4;

class worker_pacing {
public:
    struct bounds {
        std::uint64_t most = 0;
        std::size_t cpus = 1;
        /// Up to this many need no sign that the others are blocked.
        std::uint64_t assured = 0;
    };

    void configure(const bounds& limits) noexcept;

    [[nodiscard]] const bounds& limits() const noexcept { return bounds_; }
    [[nodiscard]] std::size_t workers() const noexcept { return workers_; }
    /// Workers that will look at the queue before they run any user code.
    [[nodiscard]] std::size_t searching() const noexcept { return searching_; }
    [[nodiscard]] bool is_full() const noexcept { return workers_ >= bounds_.most; }
    [[nodiscard]] bool is_elastic() const noexcept { return bounds_.assured < bounds_.most; }
    /// Only blocked workers, or time, would raise the ceiling.
    [[nodiscard]] bool is_at_ceiling() const noexcept { return workers_ >= ceiling_ && !is_full(); }
    [[nodiscard]] bool holds_back() const noexcept {
        return (pace_ != pace::slow && workers_ > 0) || is_at_ceiling();
    }
    [[nodiscard]] bool has_short_tasks() const noexcept { return pace_ != pace::slow; }

    /// How many to summon for `startable` tasks.
    [[nodiscard]] std::size_t shortfall(std::uint64_t startable) const noexcept;
    /// How many more tasks could get a thread without any having to end.
    [[nodiscard]] std::uint64_t reach() const noexcept;

    /// `last_start` is the worker's, as `started` left it.
    [[nodiscard]] bool is_surplus(std::uint64_t last_start) const noexcept {
        return workers_ > ceiling_ || (pace_ == pace::contended && last_start != starts_);
    }
    /// No worker is surplus, and it does not matter which of them started a task last.
    [[nodiscard]] bool is_steady() const noexcept {
        return workers_ == 1 || (!is_elastic() && workers_ <= ceiling_ && pace_ != pace::contended);
    }
    /// Would the next start be followed by `sample`?
    [[nodiscard]] bool is_sample_next() const noexcept { return (starts_ + 1) % sample_size == 0; }

    void summoned() noexcept { ++workers_, ++searching_; }
    void begins_search() noexcept { ++searching_; }
    void ends_search() noexcept { --searching_; }
    /// If that was the last, `stop_clock` follows.
    void left() noexcept { --workers_; }
    /// Returns whether `sample` must follow.
    [[nodiscard]] bool started(std::uint64_t& last_start) noexcept {
        last_start = ++starts_;
        return starts_ % sample_size == 0 || sample_began_ == 0;
    }
    TASKGATE_NOINLINE void sample(nanoseconds time) noexcept;
    /// Time without work says nothing about the pace.
    void idled(nanoseconds span) noexcept { sampled_ -= span; }
    void stop_clock(nanoseconds time) noexcept;

    /// A worker in `on_error` or a result's destructor counts as about to be back, until a `check`
    /// finds it there.
    void begins_callback() noexcept { ++in_callbacks_; }
    void ends_callback() noexcept { are_callbacks_slow_ &= --in_callbacks_ > 0; }

    /// This many workers have been in one call of an observer or a callable's destructor since the
    /// check before.
    void set_slow_hooks(std::size_t count) noexcept { in_slow_hooks_ = count; }
    [[nodiscard]] bool is_clogged_by_hooks() const noexcept {
        return in_slow_hooks_ > 0 && is_clogged();
    }

    void check(nanoseconds time) noexcept;
    /// Until the next sample.
    void forget_pace() noexcept { pace_ = pace::slow; }
    /// Moves the ceiling, given that `runnable` of the `asked` workers that last started a task are
    /// not blocked.
    void adapt(std::size_t asked, std::size_t runnable, nanoseconds time) noexcept;
    /// For a task that would otherwise expire.
    void raise_ceiling() noexcept { ceiling_ += ceiling_ < bounds_.most ? 1 : 0; }

    /// In the child of a fork.
    void forget_workers() noexcept;

private:
    enum class pace : std::uint8_t { slow, brisk, contended };
    static constexpr std::uint64_t sample_size = 64;

    [[nodiscard]] nanoseconds end_sample(nanoseconds time) noexcept;
    [[nodiscard]] std::size_t returning() const noexcept {
        return are_callbacks_slow_ ? 0 : in_callbacks_;
    }
    [[nodiscard]] bool is_clogged() const noexcept {
        return is_elastic() &&
               (are_callbacks_slow_ ? in_callbacks_ : 0) + in_slow_hooks_ >= spare_threads;
    }

    std::size_t workers_ = 0;
    std::size_t searching_ = 0;
    std::uint64_t ceiling_ = 0;
    std::uint64_t starts_ = 0;
    /// 0 while the clock is stopped.
    nanoseconds sample_began_ = 0;
    pace pace_ = pace::slow;
    bool are_callbacks_slow_ = false;
    bounds bounds_;
    std::size_t in_callbacks_ = 0;
    std::size_t in_slow_hooks_ = 0;
    /// The part of the sample before the clock last started.
    nanoseconds sampled_ = 0;
    nanoseconds last_sample_ = never;
    /// A decaying mean of the samples. Negative before the first.
    nanoseconds mean_sample_ = -1;
    /// When `adapt` first saw `starts_` at its present value.
    struct {
        std::uint64_t starts = 0;
        nanoseconds since = 0;
    } stalled_;
};

}  // namespace taskgate::detail
