#pragma once

#include <cassert>
#include <concepts>
#include <mutex>
#include <utility>

#include "../../platform/process.hpp"
#include "scheduler.hpp"

namespace taskgate::detail {

/// A critical section. Locking first catches up with the clock, so that a late timer lets no task
/// start after its deadline. Unlocking first *dispatches*, which restores the main invariant: if a
/// task may start, or might be in the inbox, some thread is on its way to look.
class scheduler_lock {
public:
    explicit scheduler_lock(scheduler& of) noexcept : tree{of} { lock(); }
    /// For a caller that holds the mutex already.
    scheduler_lock(scheduler& of, std::adopt_lock_t /*tag*/) noexcept : tree{of}, is_held_{true} {}
    scheduler_lock(const scheduler_lock&) = delete;
    scheduler_lock& operator=(const scheduler_lock&) = delete;
    ~scheduler_lock() {
        if (is_held_) unlock();
    }

    [[nodiscard]] scheduler_state* operator->() const noexcept {
        assert(is_held_);
        return &tree.state_;
    }

    void lock() noexcept {
        assert(!is_held_);
        tree.mutex_.lock();
        is_held_ = true;
        if (tree.state_.tasks.keeps_time) catch_up();
    }
    /// Dispatches, unlocks, and then does what was deferred. That may delete the scheduler.
    TASKGATE_NOINLINE void unlock() noexcept;
    /// For a worker that has just started a task, when dispatch would change nothing.
    void unlock_without_dispatch() noexcept {
        task* succeeded = std::exchange((*this)->tasks.deferred.undelivered, nullptr);
        is_held_ = false;
        tree.mutex_.unlock();
        if (succeeded != nullptr) succeeded->deliver(nullptr);
    }
    /// Unlocks while `action` runs.
    template <class Action>
    void unlocked(Action action) noexcept {
        unlock();
        action();
        lock();
    }

    /// Queues what the inbox holds. False if that was nothing.
    bool empty_inbox() const noexcept {
        return tree.inbox.is_open() && !tree.inbox.is_quiet() && enqueue_all(tree.inbox.take());
    }
    /// Empties the inbox, and makes later submitters take the lock until `reopen_inbox`.
    void close_inbox() const noexcept {
        ++(*this)->inbox_closures;
        enqueue_all(tree.inbox.close());
    }
    void reopen_inbox() const noexcept { --(*this)->inbox_closures; }
    /// Takes what `inbox::take` or `inbox::close` returned.
    TASKGATE_NOINLINE bool enqueue_all(task* newest) const noexcept;

    /// Has the scheduler read the clock from now on, until it is idle.
    void keep_time() const noexcept {
        (*this)->tasks.keeps_time = true;
        (*this)->tasks.now = now();
    }

    // For the few that cannot dispatch: the wait graph, the timer and a fork.

    [[nodiscard]] static mutex& mutex_of(scheduler& tree) noexcept { return tree.mutex_; }
    /// The caller holds `mutex_of(tree)`.
    [[nodiscard]] static scheduler_state& state_of(scheduler& tree) noexcept { return tree.state_; }

    scheduler& tree;
    /// The holder is the timer's or a shared limit's thread. It must neither run user code nor
    /// delete the scheduler.
    bool is_service_thread = false;

private:
    TASKGATE_NOINLINE void catch_up() const noexcept;

    bool is_held_ = false;
};

[[noreturn]] void throw_inherited();

/// Are the threads of `process` gone? That is a fork count, or its low bits.
template <std::unsigned_integral Count>
[[nodiscard]] bool has_lost_its_threads(Count process) noexcept {
    return process != static_cast<Count>(platform::fork_count) ||
           platform::other_threads_were_killed();
}
[[nodiscard]] inline bool is_inherited(const gate_state& gate) noexcept {
    return has_lost_its_threads(gate.process);
}
inline void require_this_process(const gate_state& gate) {
    if (is_inherited(gate)) throw_inherited();
}

/// A critical section for a call from outside the engine. It keeps the gate alive, and sees every
/// task that was submitted before.
class caller_lock : gate_reference, public scheduler_lock {
public:
    explicit caller_lock(gate_state& gate)
        : gate_reference{(require_this_process(gate), gate)}, scheduler_lock{gate.tree} {
        empty_inbox();
    }
};

}  // namespace taskgate::detail
