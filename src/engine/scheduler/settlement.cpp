#include "settlement.hpp"

#include <optional>
#include <utility>

#include "attempt.hpp"
#include "dispatch.hpp"

namespace taskgate::detail {
namespace {

std::exception_ptr error_for(rejection why) noexcept {
    try {
        if (why == rejection::expired) return std::make_exception_ptr(expired{});
        if (why == rejection::closed) return std::make_exception_ptr(closed{});
        if (why == rejection::deadlock) return std::make_exception_ptr(deadlock{});
        return std::make_exception_ptr(cancelled{});
    } catch (...) {
        return std::current_exception();
    }
}

/// Calls `action(worker&)` with the calling thread inside the scheduler.
template <class Action>
void as_worker(scheduler& tree, Action action) noexcept {
    if (worker* already = worker::in(tree)) return action(*already);
    worker as_caller{tree};
    action(as_caller);
}

/// Runs user code for a task of `gate` that holds nothing. That must hold up no other task, so a
/// worker that is slow in it is replaced.
template <class Action>
void run_user_code(scheduler_lock& lock, worker& me, gate_state& gate, group_state* group,
                   Action action, const task* discarded = nullptr) noexcept {
    const bool is_between_tasks = me.runs_tasks() && me.top == nullptr;
    frame settling;
    settling.discarded = discarded;
    settling.held.gate = &gate;
    settling.group = group;
    settling.outer = std::exchange(me.top, &settling);
    if (is_between_tasks) lock->pacing.begins_callback();
    lock.unlocked(action);
    if (is_between_tasks) lock->pacing.ends_callback();
    me.top = settling.outer;
}

/// Makes a future ready, which runs no user code. At a limit of 1 the next task waits for that.
template <class Action>
void publish(scheduler_lock& lock, worker& me, gate_state& gate, Action action) noexcept {
    const bool is_between_tasks = me.runs_tasks() && me.top == nullptr;
    const bool holds_queue = gate.own.concurrency == 1;
    if (is_between_tasks) lock->pacing.begins_search();
    if (holds_queue) ++gate.queue_holds, reorder(gate);
    lock.unlocked(action);
    if (holds_queue) --gate.queue_holds, reorder(gate);
    if (is_between_tasks) lock->pacing.ends_search();
}

/// A failure that this one replaces goes to `displaced`, since its destructor is user code.
void fail_group(const scheduler_lock& lock, group_state& group, const task& work,
                const attempt_result& end, list<task>& callbacks,
                std::exception_ptr& displaced) noexcept {
    const bool was_wanted =
        end.result == outcome::cancelled && work.rejected == rejection::cancelled;
    if (group.kind == group_kind::tolerant || (group.kind == group_kind::user && was_wanted))
        return;

    const std::size_t index =
        group.kind == group_kind::ordered ? static_cast<const kept_task&>(work).index : 0;
    if (index >= group.failure_index) return;
    group.failure_index = index;
    group.failure_is_cancellation = end.result == outcome::cancelled;
    displaced = std::exchange(group.failure, end.error);
    stop_group(lock, group, callbacks, index);
}

/// For a task that counts as settling.
void settle(scheduler_lock& lock, worker& me, task& work, gate_state& gate, attempt_result end,
            list<task>& callbacks) noexcept {
    group_state* const group = group_of(work);
    const task_traits traits = work.traits;
    lock->tasks.free_extras(work.extras);
    std::exception_ptr displaced;
    if (group != nullptr && end.error) fail_group(lock, *group, work, end, callbacks, displaced);

    task* owned = &work;
    const bool publishes_first = traits.has_future && !traits.settling_runs_user_code;
    if (publishes_first) {
        const bool is_inert = !end.error && !traits.destruction_runs_user_code;
        publish(lock, me, gate, [&] {
            if (!work.settle(end.error)) owned = nullptr;
            if (is_inert) delete std::exchange(owned, nullptr);
        });
    }
    if (owned != nullptr) {
        run_user_code(lock, me, gate, group, [&] {
            if (end.error && end.result != outcome::cancelled && !traits.has_future && !group) {
                gate.reporter.report(end.error);
            }
            publishes_first ? delete owned : owned->deliver(std::exchange(end.error, nullptr));
            displaced = nullptr;
        });
    }

    if (group != nullptr) {
        lock->tasks.count_out(*group);
        if (group->is_orphan) lock.empty_inbox();
        if (group->is_orphan && group->members == 0) dissolve_group(lock, *group);
    }
    lock->tasks.end_settling(gate);
}

void discard(scheduler_lock& lock, worker& me, task& work, list<task>& callbacks,
             const std::exception_ptr& deadlock_error) noexcept {
    gate_state& gate = gate_of(lock->tasks.queue.claim_of(work));
    lock->tasks.begin_discarding(work);
    attempt_result end{.result = outcome_of(work.rejected)};
    if (work.rejected == rejection::unreachable) end.error = lock->outage;
    if (work.rejected == rejection::deadlock) end.error = deadlock_error;
    const auto wind_it_up = [&] {
        if (!end.error) end.error = error_for(work.rejected);
        wind_up(work, end.result);
    };
    run_user_code(lock, me, gate, group_of(work), wind_it_up, &work);
    lock->tasks.end_discarding(work);
    settle(lock, me, work, gate, std::move(end), callbacks);
}

/// What it causes goes to `callbacks`.
void run_callback(scheduler_lock& lock, worker& me, task& work, list<task>& callbacks,
                  const std::exception_ptr& deadlock_error = nullptr) noexcept {
    if (work.state == task_state::rejected) {
        discard(lock, me, work, callbacks, deadlock_error);
    } else if (work.state == task_state::running) {
        lock.unlocked([source = work.extras->stop]() mutable { source.request_stop(); });
    } else {
        lock.unlocked([&] { hand_over_permit(work); });
    }
}

void report_for_shared_limit(scheduler_lock& lock) noexcept {
    std::vector<std::exception_ptr> errors = std::exchange(lock->tasks.deferred.reports, {});
    lock.unlocked([&] {
        for (const std::exception_ptr& error : errors) lock.tree.root.reporter.report(error);
        errors.clear();
    });
    lock->tasks.end_settling(lock.tree.root);
}

}  // namespace

void finish_and_settle(scheduler_lock& lock, worker& me, attempt_result end) noexcept {
    task_tracker& tasks = lock->tasks;
    task& work = *me.top->work;
    gate_state& gate = gate_of(me.top->held);
    tasks.release(me, end);

    list<task> callbacks;
    if (end.will_retry) {
        lock.keep_time();
        tasks.begin_backoff(work, later(tasks.now, end.backoff));
        if (work.rejected != rejection::none) tasks.reject(work, work.rejected, callbacks);
    } else {
        tasks.begin_settling(work, gate, end.result);
        settle(lock, me, work, gate, std::move(end), callbacks);
    }
    run_callbacks(lock, callbacks);
}

void deliver_last_result(scheduler_lock& lock, worker& me) noexcept {
    gate_state& root = lock.tree.root;
    // The gate must not look idle before a future is ready. Any other task may be a child's, whose
    // destructor would take a busy root for a sign that it is not the last.
    const bool has_future = lock->tasks.deferred.undelivered->traits.has_future;
    if (has_future) ++root.settling;
    publish(lock, me, root, [] {});
    if (has_future) lock->tasks.end_settling(root);
}

void run_callbacks(scheduler_lock& lock, list<task>& callbacks,
                   const std::exception_ptr& deadlock_error) noexcept {
    if (callbacks.empty()) return;
    as_worker(lock.tree, [&](worker& me) {
        while (task* work = callbacks.pop_front()) {
            run_callback(lock, me, *work, callbacks, deadlock_error);
        }
    });
}

void run_callback_thread(scheduler& tree) noexcept {
    tree.threads.enter_gate();
    worker me{tree};
    scheduler_lock lock{tree};
    deferred_work& deferred = lock->tasks.deferred;
    callback_threads& threads = lock->callbacks;
    std::size_t done = 0;
    for (--threads.coming;; threads.overdue_at = never) {
        if (task* urgent = deferred.urgent_callbacks.pop_front()) {
            run_callback(lock, me, *urgent, deferred.callbacks);
            continue;
        }
        if (!deferred.has_slow_callbacks() || threads.in_slow_callbacks == spare_threads) break;
        ++threads.in_slow_callbacks;
        if (task* work = deferred.callbacks.pop_front()) {
            run_callback(lock, me, *work, deferred.callbacks);
        } else {
            report_for_shared_limit(lock);
        }
        --threads.in_slow_callbacks;
        if (is_time_to_yield(++done)) lock.unlocked(yield);
    }
    ++threads.coming;  // as it leaves, dispatch finds another for what has come meanwhile
    lock.unlocked(thread_source::leave_gate);
    --threads.coming, --threads.count;
}

void stop_group(const scheduler_lock& lock, group_state& group, list<task>& callbacks,
                std::size_t from_index) noexcept {
    const bool was_stopped = group.stopped.exchange(true, relaxed);
    if (was_stopped && group.kind != group_kind::ordered) return;
    if (!was_stopped) lock.close_inbox();  // so that new members are cancelled as they come

    task_tracker& tasks = lock->tasks;
    group.gate.for_each_level([&](gate_state& each) { tasks.wake_all(each.blocked_producers); });
    const auto stop = [&](task& member) {
        if (from_index == 0 || static_cast<kept_task&>(member).index >= from_index) {
            tasks.stop(member, rejection::cancelled, callbacks);
        }
    };
    group.for_each_queued(stop);
    for (const membership& member : group.started) stop(*member.owner);
}

void dissolve_group(scheduler_lock& lock, group_state& group) noexcept {
    gate_state& gate = group.gate;
    if (group.stopped.load(relaxed)) lock.reopen_inbox();
    group.by_key.clear();  // they are in lists of the scheduler's
    if (group.kind == group_kind::user && group.failure && !group.failure_is_cancellation) {
        gate.for_each_level([](gate_state& each) { ++each.settling; });
        as_worker(lock.tree, [&](worker& me) {
            run_user_code(lock, me, gate, nullptr, [&] { gate.reporter.report(group.failure); });
        });
        lock->tasks.end_settling(gate);
    }
    lock.unlocked([&] {
        for (task* kept = group.first_kept.load(relaxed); kept != nullptr;) {
            delete std::exchange(kept, static_cast<task*>(kept->next));
        }
        delete &group;
        release_gate(gate);
    });
}

}  // namespace taskgate::detail
