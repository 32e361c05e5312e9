#pragma once

// What a tree of gates shares: one lock, one inbox, and the threads that run its tasks.
//
// The lock contract shows in signatures. All guarded state is reached through a `scheduler_lock`,
// which asserts that it is held. A function that takes
//
//     const scheduler_lock&   or a part, needs the lock and keeps it throughout;
//     scheduler_lock&         needs it, may release it meanwhile, and returns with it;
//     scheduler&              must be called without it.

#include <cassert>
#include <cstddef>
#include <memory>

#include "../../runtime/job.hpp"
#include "../../runtime/mutex.hpp"
#include "../../runtime/timer.hpp"
#include "../tasks/task_tracker.hpp"
#include "inbox.hpp"
#include "thread_source.hpp"
#include "worker_pacing.hpp"

namespace taskgate::detail {

class scheduler;

// What other threads do for a scheduler.
void run_worker(scheduler& tree) noexcept;
void run_callback_thread(scheduler& tree) noexcept;
void run_timekeeper(scheduler& tree) noexcept;
void ring_alarm(scheduler& tree) noexcept;

/// Threads that run the user code which no caller and no worker does.
struct callback_threads {
    std::size_t count = 0;
    /// Launched, and not yet at work.
    std::size_t coming = 0;
    /// In `on_error` or a rejected task's destructors.
    std::size_t in_slow_callbacks = 0;
    /// When the callbacks will have waited too long for the threads that there are.
    nanoseconds overdue_at = never;
};

/// All that the lock guards.
struct scheduler_state {
    explicit scheduler_state(gate_state& root) noexcept : tasks{root} {}

    /// What `may_pass_slot` found. Every critical section forgets it, but one that passes a slot.
    bool is_fast_path_on = false;
    /// It has a reference to its root, which covers its threads and its alarm.
    bool is_busy = false;
    bool has_timekeeper = false;
    /// Reasons why submitters must take the lock.
    std::size_t inbox_closures = 0;
    /// When worker pacing is next checked.
    nanoseconds check_at = never;
    /// When the wait graph next hears of changes that have asked for no review themselves.
    nanoseconds review_at = never;
    worker_pacing pacing;
    task_tracker tasks;
    callback_threads callbacks;

    /// The gates of the tree that the user still has.
    std::size_t handles = 1;
    /// The sum of the limits of child gates that have one.
    int128 child_slots = 0;
    std::shared_ptr<shared_limit> shared;
    /// What tasks get that were rejected because the shared limit cannot be reached.
    std::exception_ptr outage;
};

class scheduler : public list_node {
    template <void (*Body)(scheduler&) noexcept>
    struct job_for final : job {
        explicit job_for(scheduler& of) noexcept : tree{of} {}
        void run() noexcept override { Body(tree); }
        scheduler& tree;
    };
    struct own_alarm final : detail::alarm {
        explicit own_alarm(scheduler& of) noexcept : tree{of} {}
        void ring() noexcept override { ring_alarm(tree); }
        scheduler& tree;
    };

public:
    scheduler(gate_options& options, bool keeps_timer);
    scheduler(const scheduler&) = delete;
    scheduler& operator=(const scheduler&) = delete;
    ~scheduler();

    gate_state root;
    job_for<run_worker> worker_job{*this};
    job_for<run_callback_thread> callback_job{*this};
    job_for<run_timekeeper> timekeeper_job{*this};
    own_alarm alarm{*this};
    std::shared_ptr<shared_limit::listener> listener;
    /// The wait graph's lock guards it.
    list_hook<scheduler> locked_for_graph{*this};

    // What submitters use without the lock.

    /// A new task may be first in line, by its priority, its key or its gate. So the inbox is
    /// emptied before each start. Whatever orders that submit before a start orders this too.
    alignas(64) atomic<bool> may_reorder;
    /// A task with `start_within` has taken the lock, so later ones need not. Setting it releases
    /// `alarm_at`, which until then is raised without an exchange.
    atomic<bool> has_deadlines{false};
    /// When the alarm rings. It is raised only just before an exchange on the inbox, so a push
    /// either sees the new time or is seen.
    atomic<nanoseconds> alarm_at{never};
    detail::inbox inbox;

private:
    friend class scheduler_lock;

    mutex mutex_;
    scheduler_state state_{root};

public:
    thread_source threads;
};

inline void retain(gate_state& gate) noexcept { gate.references.fetch_add(1, relaxed); }
/// Without the lock. It may delete the gate, and with a root its scheduler.
TASKGATE_NOINLINE void release_gate(gate_state& gate) noexcept;

/// Keeps a gate alive, since a task may destroy its handle at any moment.
class gate_reference {
public:
    explicit gate_reference(gate_state& gate) noexcept : gate_{gate} { retain(gate); }
    gate_reference(const gate_reference&) = delete;
    gate_reference& operator=(const gate_reference&) = delete;
    ~gate_reference() { release_gate(gate_); }

private:
    gate_state& gate_;
};

}  // namespace taskgate::detail
