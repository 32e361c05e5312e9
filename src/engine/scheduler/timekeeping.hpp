#pragma once

// All that a scheduler does because time has passed. It has one alarm, set for the first such
// thing.

#include "scheduler_lock.hpp"

namespace taskgate::detail {

/// The longest that a task waits for a thread because the scheduler wrongly held one back. The
/// `trivial` benchmarks pay for a shorter one, and `blocking_and_tiny` for a longer.
inline constexpr nanoseconds check_period = 500 * microsecond;

/// Reads the clock, and acts on every deadline, throttle and rate that it has passed.
void pass_time(const scheduler_lock& lock) noexcept;

/// Rejects a task whose `start_within` is over, unless it lacks only a thread that is on its way.
void expire(const scheduler_lock& lock, task& work, list<task>& callbacks) noexcept;

/// Has the alarm ring no later than `time`.
void ring_by(const scheduler_lock& lock, nanoseconds time) noexcept;
/// Has it ring for the next thing that time changes, if anything waits for that.
void set_alarm(const scheduler_lock& lock) noexcept;
/// For a scheduler that is idle.
void rest_alarm(const scheduler_lock& lock) noexcept;
/// Has worker pacing checked in a moment.
void schedule_check(const scheduler_lock& lock) noexcept;
/// Has the timer ask for a review of the wait graph shortly.
void schedule_review(const scheduler_lock& lock) noexcept;

}  // namespace taskgate::detail
