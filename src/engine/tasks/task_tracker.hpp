#pragma once

// Every change of a task's state, and the bookkeeping that goes with it. It runs no user code,
// takes no lock and reads no clock: what it cannot do, it leaves in `deferred`.
//
// A `callbacks` parameter is the list for the tasks that a call rejects or asks to stop.

#include <cassert>
#include <cstddef>
#include <exception>
#include <memory>

#include <taskgate/shared_limit.hpp>

#include "../queue/admission.hpp"
#include "deadline_queue.hpp"
#include "deferred_work.hpp"
#include "permit_request.hpp"
#include "wait.hpp"

namespace taskgate::detail {

/// A service that asks for longer is more likely wrong than worth a gate that never starts again.
inline constexpr nanoseconds longest_throttle = 24 * 3600 * (1000 * millisecond);

[[nodiscard]] constexpr bool may_follow(task_state before, task_state after) noexcept {
    using enum task_state;
    switch (after) {
        case queued:
            return before == arriving || before == in_backoff;
        case running:
            return before == queued;
        case in_backoff:
            return before == running;
        case rejected:
            return before == queued || before == in_backoff;
        case discarding:
            return before == rejected;
        case settling:  // from `arriving` if its verb throws
            return before == running || before == discarding || before == arriving;
        case finished:  // from `queued` if it is a permit
            return before == running || before == queued;
        default:
            return false;
    }
}

inline void set_state(task& work, task_state state) noexcept {
    assert(may_follow(work.state, state));
    work.state = state;
}

/// May any thread that wants it settled do so? A deadlock's victim is left to the waiter that has
/// its error.
[[nodiscard]] inline bool may_settle(const task& work) noexcept {
    return work.state == task_state::rejected && work.rejected != rejection::deadlock;
}

[[nodiscard]] outcome outcome_of(rejection why) noexcept;

/// How an attempt ended, or why there was none.
struct attempt_result {
    outcome result = outcome::succeeded;
    bool will_retry = false;
    /// It timed out or was throttled.
    bool saw_overload = false;
    nanoseconds backoff = 0;
    std::exception_ptr error{};
};

class task_tracker {
public:
    explicit task_tracker(gate_state& its_root) noexcept : root{its_root}, queue{its_root} {}

    // Arriving.

    void enqueue(task& work) noexcept;
    /// Takes what the inbox held: newest first, chained by `next`.
    void enqueue_all(task* newest) noexcept;
    /// A task counts against `per_key_pending` from its reservation until it is queued or refused.
    static void reserve_key_place(task_extras& extras) noexcept;
    static void release_key_place(task_extras& extras) noexcept;
    /// In the bounded queues from `gate` up.
    void give_back_place(gate_state& gate) noexcept {
        gate.for_each_level([](gate_state& each) { each.places.give_back(); });
        note_change(gate);
    }

    // Starting. Each follows a decision of admission, and `take_shared_slot`.

    /// Takes from the shared limit, if there is one, into `into`. False if that has nothing.
    [[nodiscard]] bool take_shared_slot(const task& work, holding& into) noexcept {
        if (!shared) return true;
        if (has_lent_slot(&work)) {
            into.shared_slot = work.extras->lent_slot->slot;
            awaits_shared_rate = !shared->try_charge(demand_of(work).cost);
            return !awaits_shared_rate;
        }
        into.shared_slot = shared->take_for(demand_of(work).cost).value_or(0);
        return into.owns_shared_slot = into.shared_slot != 0;
    }
    /// Does a task wait here, while work lacks only a slot of the shared limit?
    [[nodiscard]] bool lacks_shared_slots_for_waiters() const noexcept {
        return shared && !task_waits.empty() && shared->in_hand() == 0 && queue.startable() > 0;
    }
    /// Puts `current`, which has its loans and shared slot already, on top of `thread`.
    void start(task& work, worker& thread, frame& current) noexcept {
        if (queue.is_overtaker(work)) use_overtakers_loans(thread, current);
        take(work, current);
        current.outer = std::exchange(thread.top, &current);
        current.group = group_of(work);
        if (current.group != nullptr) ++current.group->running;
        record_start(work, current);
        if (has_timed_stop(work)) start_timeout(*work.extras);
    }
    /// False if the shared limit has no slot for it.
    [[nodiscard]] bool try_grant(task& request) noexcept;

    // Overtaking: awaited work that no waiter's thread can run goes to the next free worker.

    /// `borrowed_from` is the chain of the loans in `lent`. It replaces any other overtaker.
    void let_overtake(task& work, const loans& lent, remote_loan* borrowed_from) noexcept;
    /// Is one about to start? One that is stopped or rejected by now loses its right and its loans.
    [[nodiscard]] bool has_overtaker() noexcept {
        return queue.has_overtaker() || (recall_overtakers_loans(), false);
    }
    /// If it has any, it loses its right too.
    void recall_overtakers_loans() noexcept;

    // Ending.

    /// Takes the top frame off `thread`, and gives back what it held.
    void release(worker& thread, const attempt_result& end) noexcept {
        const frame& current = *std::exchange(thread.top, thread.top->outer);
        unlink(*current.work);  // from the callbacks, if it was still to be asked to stop
        if (task_extras* extras = current.work->extras) end_attempt(*extras);
        if (current.borrowed_from != nullptr) return_loans(current.borrowed_from);
        give_back(current, end);
        if (current.group != nullptr && --current.group->running <= blocked_threads) {
            for (const wait& each : current.group->waits) {
                if (each.is_suspended || current.group->members > 1) note_less_to_wait_for(each);
            }
        }
    }
    /// Would `finish` leave nothing to do but a delivery that runs no user code?
    [[nodiscard]] static bool finishes_quietly(task& work) noexcept {
        const group_state* group = group_of(work);
        // A group's futures are ready when its wait ends. `map_settled` sees to that itself.
        return !work.traits.destruction_runs_user_code &&
               (group == nullptr || (!group->is_orphan && (!work.traits.has_future ||
                                                           group->kind == group_kind::tolerant)));
    }
    /// For a task that has succeeded and `finishes_quietly`.
    void finish(task& work, gate_state& gate, group_state* group) noexcept {
        record_end(work, gate, outcome::succeeded, task_state::finished);
        free_extras(work.extras);
        if (group != nullptr) {
            const bool is_kept = group->try_keep(work);
            count_out(*group);
            if (is_kept) return;
        }
        assert(deferred.undelivered == nullptr);
        deferred.undelivered = &work;
    }
    /// The fast path. Plain tasks all hold the same, so nothing is given back or taken.
    void pass_slot(frame& current, task& next) noexcept {
        finish(*current.work, root, current.group);
        queue.remove(next);
        give_back_place(root);
        record_start(next, current);
    }
    /// For any other task that has ended. It counts as settling until `end_settling`.
    void begin_settling(task& work, gate_state& gate, outcome result) noexcept;
    /// A rejected task counts so already. Its waiters wait on while its captures are destroyed.
    void begin_discarding(task& work) noexcept;
    void end_discarding(task& work) noexcept;
    void end_settling(gate_state& gate) noexcept;
    void free_extras(task_extras*& extras) noexcept {
        if (extras == nullptr) return;
        queue.leave_key(*extras);
        delete std::exchange(extras, nullptr);
    }
    void count_out(group_state& group) noexcept {
        --group.members;
        for (wait& each : group.waits) {
            if (each.wants.is_met()) wake(each);
        }
    }
    void begin_backoff(task& work, nanoseconds until) noexcept;
    void end_backoff(task& work) noexcept;
    void take_back(permit_state& permit) noexcept;

    // Stopping.

    /// For a task that is queued or in backoff.
    void reject(task& work, rejection why, list<task>& callbacks) noexcept;
    /// Rejects a waiting task, or has a running one asked to stop. True if it was waiting.
    bool stop(task& work, rejection why, list<task>& callbacks) noexcept;
    static void ask_to_stop(task& work, list<task>& callbacks) noexcept {
        if (work.traits.takes_stop) callbacks.push_front(work);
    }
    /// Returns how many there were, child gates included.
    std::size_t reject_pending(gate_state& gate, rejection why, list<task>& callbacks) noexcept;

    template <class Visit>
    void for_each_running(Visit visit) const {
        for (const worker& thread : workers) {
            for (const frame* each = thread.top; each != nullptr; each = each->outer) {
                if (each->work != nullptr) visit(thread, *each);
            }
        }
    }

    // Changes to what is held.

    void set_weight(frame& current, std::uint64_t weight) noexcept;
    void set_cost(frame& current, std::uint64_t cost) noexcept;
    void throttle(const claim& of, nanoseconds span) noexcept;
    /// Tells adaptive limits of a throttle that no task has thrown.
    void note_overload(gate_state& gate) noexcept {
        adapt({.held = {.gate = &gate}, .started_at = now}, {.saw_overload = true});
    }

    void set_deadline(task_extras& extras, nanoseconds due) noexcept {
        if (due == never) return;
        deadlines.add(extras, due);
        keeps_time = true;
    }

    // Waits.

    void wake(wait& sleeper) noexcept { deferred.wake_ups.add(sleeper.parked.wake()); }
    /// For a change that may close a cycle of waits without any thread blocking.
    void request_review() noexcept {
        has_changed = false;
        deferred.needs_review = true;
    }
    /// The last of the waiter's tasks that could move may have ended, which leaves it in a cycle.
    void note_less_to_wait_for(const wait& waiter) noexcept {
        if (waiter.thread == nullptr || (!waiter.is_suspended && blocked_threads == 0)) return;
        // Only in this scheduler can it be seen whether the waiter's thread is blocked.
        if (&waiter.thread->tree != &root.tree || waiter.thread->blocked != nullptr)
            request_review();
    }
    void wake_all(list<wait>& sleepers) noexcept {
        for (wait& each : sleepers) wake(each);
    }
    /// Marks the child gates from `gate` up whose waiters may have to hear of a change. The root's
    /// are always looked after.
    void note_change(gate_state& gate) noexcept {
        for (gate_state* child = &gate; child->parent != nullptr; child = child->parent_gate()) {
            if (!child->idle_waits.empty() || !child->blocked_producers.empty() ||
                child->owns_itself) {
                changed_gates.push_back(child->in_changed);
            }
        }
    }

    gate_state& root;
    admission queue;
    deadline_queue deadlines;
    deferred_work deferred;
    /// The scheduler sets it whenever it takes the lock, while it `keeps_time`.
    nanoseconds now = 0;
    bool keeps_time = false;
    /// A task has come, gone or been let through since the last look for a deadlock.
    bool has_changed = false;
    std::unique_ptr<shared_limit::link> shared;
    /// Its rate has refused a task with a borrowed slot, and it has not called since.
    bool awaits_shared_rate = false;
    /// Awaited work has lacked only a slot of it for longer than a request for one should take.
    bool is_starved_of_shared_slots = false;

    /// The threads that run tasks.
    list<worker> workers;
    /// How many threads inside the scheduler are in the wait graph.
    std::size_t blocked_threads = 0;
    /// The waits of tasks, of any gate, for something here.
    list<list_hook<wait>> task_waits;
    list<list_hook<gate_state>> changed_gates;
    list<permit_state> permits;
    list<task> in_backoff;
    /// Tasks in the state `rejected`. Some are only in the list of the thread that rejected them.
    std::size_t rejected_count = 0;

private:
    void take(task& work, holding& into) noexcept {
        into.held = queue.claim_of(work);
        into.started_at = now;
        is_starved_of_shared_slots = false;
        queue.start(work, into.held, into.borrowed, keeps_time ? now : never);
        give_back_place(gate_of(into.held));
        if (work.extras != nullptr) deadlines.cancel(*work.extras);
    }
    void end_attempt(task_extras& extras) noexcept {
        deadlines.cancel(extras);
        extras.lent_slot.reset();
    }
    void give_back(const holding& done, const attempt_result& end) noexcept {
        if (keeps_time) adapt(done, end);
        queue.release(done.held, done.borrowed);
        if (done.owns_shared_slot) shared->give_back(done.shared_slot);
        note_change(gate_of(done.held));
        note_for_review(gate_of(done.held));
    }
    /// Follows whatever may leave a wait stuck that the last review found moving: a release, a new
    /// task that gets ahead, or the end of a task that was settling.
    void note_for_review(gate_state& gate) noexcept {
        has_changed = true;
        if (blocked_threads > 0 && !task_waits.empty()) review_if_weight_is_lacking(gate);
    }
    static void record_start(task& work, frame& current) noexcept {
        set_state(work, task_state::running);
        current.work = &work;
        if (current.group != nullptr) current.group->started.push_back(*work.member());
    }
    void record_end(task& work, gate_state& gate, outcome result, task_state state) noexcept {
        set_state(work, state);
        gate.for_each_level(
            [&](gate_state& each) { ++each.ended[static_cast<std::size_t>(result)]; });
        if (membership* member = membership_of(work)) unlink(*member);
        wake_waiters_of(work);
    }
    void wake_waiters_of(task& work) noexcept {
        if (!work.traits.has_future) return;
        for_each_wait_on(static_cast<future_base&>(work), [this](wait& each) {
            each.is_suspended ? note_less_to_wait_for(each) : wake(each);
        });
    }

    TASKGATE_NOINLINE void review_if_weight_is_lacking(gate_state& changed) noexcept;
    void add_arrival(task& work) noexcept;
    void add_to_group(task& work, bool is_retry) noexcept;
    void wake_tasks_in(list<wait>& waits) noexcept;
    TASKGATE_NOINLINE void start_timeout(task_extras& extras) noexcept;
    TASKGATE_NOINLINE void use_overtakers_loans(worker& thread, frame& current) noexcept;
    TASKGATE_NOINLINE void return_loans(remote_loan* first) noexcept;
    TASKGATE_NOINLINE void adapt(const holding& done, const attempt_result& end) noexcept;

    remote_loan* overtaker_borrowed_from_ = nullptr;
    loans overtakers_loans_{};
};

}  // namespace taskgate::detail
