#include "dispatch.hpp"

#include <cstddef>
#include <utility>

#include "../lending/awaited_work.hpp"
#include "attempt.hpp"
#include "backpressure.hpp"
#include "shared_limit_client.hpp"
#include "staffing.hpp"
#include "timekeeping.hpp"

namespace taskgate::detail {
namespace {

/// What dispatch leaves to do once the lock is free.
struct after_unlock {
    void run(scheduler& tree) noexcept;

    std::size_t workers = 0;
    bool launches_callback_thread = false;
    bool needs_review = false;
    bool lets_threads_go = false;
    bool releases_root = false;
    wake_list wake_ups;
    list<task> permits;
    /// Abandoned children that have drained.
    list<list_hook<gate_state>> drained_gates;
};

void attend_to(const scheduler_lock& lock, gate_state& gate) noexcept {
    if (!gate.blocked_producers.empty()) serve_producers(lock, gate);
    for (wait& each : gate.idle_waits) {
        if (lock->tasks.has_changed && gate.running() <= lock->tasks.blocked_threads) {
            lock->tasks.note_less_to_wait_for(each);
        }
        const bool is_met = each.wants.what == goal::kind::threads_gone
                                ? lock->pacing.workers() == 0 && lock->callbacks.count == 0
                                : each.wants.is_met();
        if (is_met) {
            lock->tasks.wake(each);
        } else if (gate.parent != nullptr) {
            reconsider(lock->tasks, each);  // it may be a task of the parent
        }
    }
    if (gate.owns_itself && gate.has_drained() && gate.permit_requests == 0) {
        gate.owns_itself = false;
        lock->tasks.deferred.drained_gates.push_back(gate.in_drained);
    }
}

/// A wait can also get stuck without any thread blocking, as when the last task that could free it
/// ends. While other tasks run that is seldom so, and the review can wait for more changes.
void review_changes(const scheduler_lock& lock) noexcept {
    task_tracker& tasks = lock->tasks;
    const worker_pacing& pacing = lock->pacing;
    const bool are_all_blocked = pacing.workers() - pacing.searching() <= tasks.blocked_threads;
    if (!tasks.has_overtaker() && tasks.has_changed && !tasks.task_waits.empty() &&
        tasks.root.queued > 0 && are_all_blocked) {
        tasks.request_review();
    }
    if (tasks.has_changed) schedule_review(lock);
}

void own_root_while_busy(const scheduler_lock& lock, after_unlock& todo) noexcept {
    gate_state& root = lock.tree.root;
    if (lock->pacing.workers() > 0 || root.pending() > 0 || root.settling > 0 ||
        lock->callbacks.count > 0 || lock->has_timekeeper) {
        if (!std::exchange(lock->is_busy, true)) retain(root);
        return;
    }
    todo.releases_root = std::exchange(lock->is_busy, false);
    todo.lets_threads_go = lock.tree.threads.end_hold();
    rest_alarm(lock);
}

void dispatch(const scheduler_lock& lock, after_unlock& todo) noexcept {
    scheduler& tree = lock.tree;
    task_tracker& tasks = lock->tasks;
    gate_state& root = tree.root;
    for (;;) {
        if (tasks.queue.has_changed_scopes()) serve_stalled(tasks);
        if (root.permit_requests > 0) static_cast<void>(next_task(lock));  // it grants them
        while (list_hook<gate_state>* changed = tasks.changed_gates.pop_front()) {
            attend_to(lock, changed->owner);
        }

        // The inbox may be open only while someone is bound to look into it.
        const bool someone_will_look = staff(lock, todo.workers);
        const bool is_at_work =
            (lock->pacing.workers() > 0 || root.queued > 0) && tree.threads.can_launch_workers();
        if (someone_will_look && is_at_work && lock->inbox_closures == 0) {
            tree.inbox.open();
            break;
        }
        if (!lock.enqueue_all(tree.inbox.close())) break;
    }

    attend_to(lock, root);
    if (tasks.blocked_threads > 0) review_changes(lock);
    if (tasks.shared) ask_for_shared_slots(lock);
    if (tasks.keeps_time) set_alarm(lock);
    // If nobody wants a permit any more, handing it over releases it, which may delete its gate.
    deferred_work& deferred = tasks.deferred;
    (lock.is_service_thread ? deferred.urgent_callbacks : todo.permits)
        .append(deferred.granted_permits);
    if (!lock.is_service_thread) todo.drained_gates.append(deferred.drained_gates);
    todo.launches_callback_thread = deferred.has_callbacks() && summon_callback_thread(lock);
    own_root_while_busy(lock, todo);
    todo.needs_review = std::exchange(deferred.needs_review, false);
    todo.wake_ups.take_from(deferred.wake_ups);
}

void after_unlock::run(scheduler& tree) noexcept {
    if (workers > 0) tree.threads.launch_workers(workers);
    if (launches_callback_thread) tree.threads.cache().launch(tree.callback_job, 1);
    wake_ups.signal_all();
    if (needs_review) review_waits();
    while (task* request = permits.pop_front()) hand_over_permit(*request);
    if (lets_threads_go) tree.threads.cache().let_go();
    while (list_hook<gate_state>* drained = drained_gates.pop_front()) release_gate(drained->owner);
    if (releases_root) release_gate(tree.root);
}

}  // namespace

void scheduler_lock::unlock() noexcept {
    after_unlock todo;
    dispatch(*this, todo);
    (*this)->is_fast_path_on = false;
    unlock_without_dispatch();
    todo.run(tree);
}

task* next_task_among_others(const scheduler_lock& lock) noexcept {
    task_tracker& tasks = lock->tasks;
    serve_stalled(tasks);
    for (;;) {
        task* next = tasks.queue.next();
        if (next != nullptr && has_stop_request(*next)) {
            tasks.reject(*next, rejection::cancelled, tasks.deferred.callbacks);
        } else if (next == nullptr || !next->traits.is_permit) {
            return next;
        } else if (!tasks.try_grant(*next)) {
            return nullptr;
        }
    }
}

void hand_over_permit(task& request) noexcept {
    if (task_extras* extras = static_cast<permit_request&>(request).granted->extras) {
        drop_user_parts(*extras);
    }
    request.run(nullptr, true);
    request.deliver(nullptr);
}

}  // namespace taskgate::detail
