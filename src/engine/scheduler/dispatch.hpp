#pragma once

// How a critical section ends: whatever it has made possible is set going.

#include "scheduler_lock.hpp"
#include "staffing.hpp"

namespace taskgate::detail {

/// Has the wait graph review all waits, now or shortly. This is the one call from a scheduler up to
/// `waits`, and is made without the lock.
void review_waits() noexcept;

/// For a worker that has just started a task: would `dispatch` leave all as it is?
[[nodiscard]] inline bool has_nothing_to_dispatch(const scheduler_lock& lock) noexcept {
    const task_tracker& tasks = lock->tasks;
    return (lock.tree.inbox.is_open() || lock->inbox_closures > 0) && is_staffed(lock) &&
           !tasks.keeps_time && !tasks.shared && tasks.root.permit_requests == 0 &&
           tasks.root.blocked_producers.empty() && !tasks.queue.has_changed_scopes() &&
           (tasks.blocked_threads == 0 || lock->review_at != never) && tasks.deferred.empty();
}

/// Serves awaited work and grants the permits that are next in line. Returns the task after them,
/// if it may start.
[[nodiscard]] TASKGATE_NOINLINE task* next_task_among_others(const scheduler_lock& lock) noexcept;

[[nodiscard]] inline task* next_task(const scheduler_lock& lock) noexcept {
    const admission& queue = lock->tasks.queue;
    if (lock.tree.may_reorder.load(relaxed)) lock.empty_inbox();
    if (queue.has_changed_scopes()) return next_task_among_others(lock);
    task* next = queue.next();
    const bool is_special = next != nullptr && (next->traits.is_permit || has_stop_request(*next));
    return is_special ? next_task_among_others(lock) : next;
}

/// Gives the permit to its request's future.
void hand_over_permit(task& request) noexcept;

}  // namespace taskgate::detail
