#include "waiting.hpp"

#include <utility>

#include "../../runtime/arena.hpp"
#include "../lending/awaited_work.hpp"
#include "../scheduler/attempt.hpp"
#include "../scheduler/settlement.hpp"
#include "wait_graph.hpp"

namespace taskgate::detail {
namespace {

void add_to_target(wait& me) noexcept {
    const goal& wants = me.wants;
    if (wants.what == goal::kind::future) {
        list_node*& ring = static_cast<future_base*>(wants.work)->waits;
        if (ring == nullptr) ring = me.previous = &me;
        me.previous = std::exchange(ring->previous, &me);
        me.previous->next = &me;
        me.next = ring;
    } else if (wants.group != nullptr) {
        wants.group->waits.push_back(me);
    } else if (wants.what == goal::kind::place) {
        wants.gate.blocked_producers.push_back(me);
    } else if (wants.what != goal::kind::loan_returned) {
        wants.gate.idle_waits.push_back(me);
    }
}

void remove_from_target(task_tracker& tasks, wait& me) noexcept {
    if (me.wants.what == goal::kind::future) {
        list_node*& ring = static_cast<future_base*>(me.wants.work)->waits;
        if (ring == &me) ring = me.next != &me ? me.next : nullptr;
    }
    unlink(me);
    if (me.wants.what == goal::kind::place) tasks.note_change(me.wants.gate);
}

void sleep(scheduler_lock& lock, wait& me, nanoseconds deadline) noexcept {
    lock.unlocked([&] { me.parked.sleep(deadline, thread_cache::spin_time()); });
}

/// For a task. The wait graph may lend what it holds meanwhile.
void block(scheduler_lock& lock, wait& me) noexcept {
    task_tracker& tasks = lock->tasks;
    // New work that it waits for must not lie in the inbox unseen.
    const bool closes_inbox = me.wants.work == nullptr;
    if (closes_inbox) lock.close_inbox();
    if (closes_inbox && me.wants.group == nullptr) reconsider(tasks, me);
    tasks.task_waits.push_back(me.in_scheduler);
    lock.unlocked([&] {
        wait_graph::enter(me);
        me.parked.sleep(never, thread_cache::spin_time());
        wait_graph::leave(me);
    });
    unlink(me.in_scheduler);
    if (me.holds_queue) --tasks.root.queue_holds;
    if (closes_inbox) lock.reopen_inbox();
}

/// Runs the task in the top frame of `thread`, which is the caller's. `lock` is its scheduler's.
void run_granted(scheduler_lock& lock, worker& thread) noexcept {
    task& work = *thread.top->work;
    worker* const innermost = worker::innermost();
    attempt_result end;
    job_of nested{[&] {
        // This may be another thread, which stands in for the caller's.
        worker* const outer = std::exchange(worker::innermost(), innermost);
        worker* const was_running = std::exchange(running_worker(), &thread);
        attempt(thread.tree, work, work.extras, end);
        running_worker() = was_running;
        worker::innermost() = outer;
    }};
    lock.unlocked([&] {
        platform::stack_is_low() ? run_on_fresh_stack(nested) : run_in_own_context(nested);
    });
    finish_task(lock, thread, std::move(end));
    // Without a task to keep the gate from looking idle, the result cannot wait for the next
    // unlock.
    if (lock->tasks.deferred.undelivered != nullptr && lock->tasks.root.running() == 0) {
        deliver_last_result(lock, thread);
    }
}

/// Calls `action(scheduler_lock&)` with the lock of `tree` in place of `lock`, if that differs.
template <class Action>
void with_lock_of(scheduler& tree, scheduler_lock& lock, Action action) noexcept {
    if (&tree == &lock.tree) return action(lock);
    lock.unlocked([&] {
        scheduler_lock other{tree};
        action(other);
    });
}

/// For a task that is about to go on. `lock` is that of the scheduler of `thread`.
void wait_for_loans(scheduler_lock& lock, const worker& thread) noexcept {
    const frame* own = thread.top_task();
    if (own == nullptr || own->lent_out == nullptr) return;
    lock->tasks.recall_overtakers_loans();  // this may be the only thread that could run it
    const goal returned{.what = goal::kind::loan_returned, .gate = thread.tree.root, .lender = own};
    while (!returned.is_met()) static_cast<void>(wait_once(lock, returned));
}

void take_back_loans(scheduler_lock& lock, const wait& me) noexcept {
    if (me.wants.what == goal::kind::loan_returned) return;
    for (const worker* each = me.thread; each != nullptr; each = each->outer) {
        with_lock_of(each->tree, lock, [&](scheduler_lock& own) { wait_for_loans(own, *each); });
    }
}

void wait_for_shared_slot(scheduler_lock& lock, const wait& me) noexcept {
    const goal returned{.what = goal::kind::slot_returned,
                        .gate = lock.tree.root,
                        .work = me.slot_borrower,
                        .shared_slot = &me.borrowed_slot};
    while (!returned.is_met()) static_cast<void>(wait_once(lock, returned));
}

/// Runs the task that `me` was granted. Meanwhile its own may lend to the rest of what it waits
/// for.
void run_while_waiting(scheduler_lock& lock, wait& me) noexcept {
    const goal& wants = me.wants;
    const bool waits_for_more = me.granted.work != wants.work || wants.group != nullptr;
    if (waits_for_more && wants.what != goal::kind::place) {
        me.is_suspended = true;
        me.granted.suspended = &me;
        lock->tasks.wake(me);  // so that nobody grants this wait a second task meanwhile
        if (!is_linked(me)) add_to_target(me);
    } else if (is_linked(me)) {
        remove_from_target(lock->tasks, me);
    }
    worker& runner = *me.granted_to;
    with_lock_of(runner.tree, lock, [&](scheduler_lock& own) { run_granted(own, runner); });
}

bool is_member(worker* innermost, const goal& wants) noexcept {
    const worker* thread = worker::find(innermost, wants.gate.tree);
    return wants.group != nullptr && thread != nullptr &&
           thread->has_frame([&](const frame& own) { return own.group == wants.group; });
}

}  // namespace

wait_result wait_once(scheduler_lock& lock, const goal& wants, nanoseconds deadline) noexcept {
    const bool is_seen = deadline == never && wants.what != goal::kind::threads_gone;
    wait me{wants, is_seen ? worker::innermost() : nullptr};
    task_tracker& tasks = lock->tasks;
    wait_result result;
    if (!try_serve(tasks, me)) {
        result.is_own_member = is_member(me.thread, wants);
        if (!result.is_own_member) {
            add_to_target(me);
            me.thread != nullptr ? block(lock, me) : sleep(lock, me, deadline);
        }
    }
    leave_stall(tasks, me);

    if (me.granted_to != nullptr) run_while_waiting(lock, me);
    if (is_linked(me)) remove_from_target(tasks, me);
    run_callbacks(lock, me.rejected, me.deadlock_error);
    if (me.slot_borrower != nullptr) wait_for_shared_slot(lock, me);
    if (me.has_lent || me.granted_to != nullptr) take_back_loans(lock, me);
    if (wants.work == nullptr) lock.empty_inbox();

    if (!me.has_victim) result.deadlock_error = std::move(me.deadlock_error);
    result.may_exceed_bound = me.may_exceed_bound;
    return result;
}

wait_result wait_until_met(scheduler_lock& lock, const goal& wants) noexcept {
    while (!wants.is_met()) {
        wait_result result = wait_once(lock, wants);
        if (result.deadlock_error || result.is_own_member) return result;
    }
    return {};
}

}  // namespace taskgate::detail
