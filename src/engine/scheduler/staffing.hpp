#pragma once

// Finding threads for a scheduler's tasks and callbacks. `worker_pacing` says how many.

#include <cstddef>

#include "scheduler_lock.hpp"

namespace taskgate::detail {

/// Someone will look at the queue in time: whoever frees a slot or a worker, or the timer.
[[nodiscard]] inline bool is_staffed(const scheduler_lock& lock) noexcept {
    const gate_state& root = lock.tree.root;
    // An overtaker may have borrowed a slot, and then none need ever be freed.
    const bool lacks_a_slot = !root.has_free_slot() && !lock->tasks.queue.may_have_overtaker();
    return lacks_a_slot || root.is_queue_stopped() ||
           (lock->check_at != never && lock->pacing.holds_back()) || lock->pacing.is_full();
}

/// Summons workers for the tasks that may start, and adds those that the caller must launch after
/// unlocking to `to_launch`. Returns whether one more task would be noticed in time.
[[nodiscard]] bool staff(const scheduler_lock& lock, std::size_t& to_launch) noexcept;

/// One thread does the callbacks, and gets company while it is slow: up to `spare_threads` for slow
/// callbacks, and as many again for urgent ones. True if the caller must launch one.
[[nodiscard]] bool summon_callback_thread(const scheduler_lock& lock) noexcept;

/// Sets the bounds of worker pacing from the gates' limits.
void configure_workers(const scheduler_lock& lock) noexcept;

/// The same, as a child gate's limit comes into force (1) or goes out of it (-1).
void count_child_slots(const scheduler_lock& lock, const gate_state& gate, int change) noexcept;

}  // namespace taskgate::detail
