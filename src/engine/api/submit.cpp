// The one way in, for every verb. A plain task costs its submitter one compare-and-swap.

#include "submit.hpp"

#include <utility>

#include "../scheduler/attempt.hpp"
#include "../scheduler/settlement.hpp"
#include "../scheduler/timekeeping.hpp"
#include "cancel.hpp"
#include "producers.hpp"

namespace taskgate::detail {
namespace {

TASKGATE_NOINLINE void announce(gate_state& gate, task& work) noexcept {
    task_extras& extras = *work.extras;
    extras.work = &work;
    atomic<bool>& may_reorder = gate.tree.may_reorder;
    if (extras.priority != 0 && !may_reorder.load(relaxed)) may_reorder.store(true, relaxed);
    if (gate.reporter.has_observer() && !work.traits.is_permit) gate.reporter.queued(extras);
    if (extras.watch && work.rejected == rejection::none) {
        extras.watch->callback.emplace(extras.watch->token,
                                       stop_watch::on_stop{cancel_task, &gate, &work});
    }
}

/// A task may stay in the inbox only if the alarm will fetch it before it expires.
TASKGATE_NOINLINE bool try_push_timed(gate_state& gate, task& work) noexcept {
    scheduler& tree = gate.tree;
    const nanoseconds deadline = start_by(work);
    if (deadline == never) return tree.inbox.try_push(work);
    if (!tree.has_deadlines.load(acquire)) return false;
    const gate_reference alive{gate};
    if (!tree.inbox.try_push(work)) return false;
    if (deadline < tree.alarm_at.load(relaxed)) const caller_lock fetch_it{gate};
    return true;
}

/// A request that is over when it is made needs no timer to tell it so.
bool is_only_a_try(const task& work) noexcept {
    return work.traits.is_permit && start_by(work) != never && start_by(work) <= now();
}

/// That takes a moment and runs no user code. Whoever has got the result must find the slot free.
bool is_handing_over_last_result(const gate_node& gate) noexcept {
    return (gate.queue_holds > 0 && gate.queued == 0) ||
           (gate.parent != nullptr && is_handing_over_last_result(*gate.parent));
}

/// Starts what the task is sure to need, so that a failure reaches its submitter.
void hold_threads_for(const scheduler_lock& lock, const task& work, bool is_a_try) {
    thread_source& threads = lock.tree.threads;
    const bool needs_worker = !work.traits.is_permit && threads.workers_are_cached();
    const bool may_wait_for_time =
        lock->tasks.shared || lock->tasks.keeps_time || needs_timer(work);
    if (needs_worker || (may_wait_for_time && !is_a_try)) threads.hold();
}

void receive(const scheduler_lock& lock, task& work, bool is_a_try,
             list<task>& callbacks) noexcept {
    task_tracker& tasks = lock->tasks;
    if (start_by(work) != never && !work.traits.is_permit) {
        lock.tree.has_deadlines.store(true, release);
    }
    tasks.enqueue(work);
    if (work.extras != nullptr && tasks.keeps_time) tasks.now = now();

    const group_state* group = group_of(work);
    if (work.rejected != rejection::none) {
        tasks.reject(work, work.rejected, callbacks);
    } else if (group != nullptr && group_stopped(*group)) {
        tasks.reject(work, rejection::cancelled, callbacks);
    } else if (work.traits.is_permit) {
        const bool is_granted = tasks.queue.is_about_to_start(work) && tasks.try_grant(work);
        if (!is_granted && is_a_try) tasks.reject(work, rejection::expired, callbacks);
    }
}

TASKGATE_NOINLINE void accept_under_lock(gate_state& gate, task& work) {
    const gate_reference alive{gate};
    scheduler_lock lock{gate.tree};
    const bool is_a_try = is_only_a_try(work);
    while (is_a_try && is_handing_over_last_result(gate)) lock.unlocked(yield);
    lock.empty_inbox();
    if (work.extras != nullptr && work.extras->closes_inbox) lock.reopen_inbox();
    try {
        require_open(gate);
        hold_threads_for(lock, work, is_a_try);
    } catch (...) {
        set_state(work, task_state::settling);  // for its stop callback
        lock.unlocked([&] { wind_up(work, outcome::cancelled); });
        if (work.extras != nullptr) task_tracker::release_key_place(*work.extras);
        lock->tasks.free_extras(work.extras);
        lock.unlocked([&] { work.deliver(std::current_exception()); });
        throw;
    }
    list<task> callbacks;
    receive(lock, work, is_a_try, callbacks);
    run_callbacks(lock, callbacks);
}

}  // namespace

submission::submission(const route& to, task_traits traits, if_full choice)
    : to_{to}, traits_{traits} {
    const gate_state& gate = *to.gate;
    require_this_process(gate);
    const bool needs_extras = to.options != nullptr || traits.takes_stop ||
                              gate.every_task_has_extras || current_locals() != nullptr;
    if (needs_extras || gate.checks_submitters.load(relaxed)) prepare(needs_extras, choice);
}

TASKGATE_NOINLINE void submission::prepare(bool needs_extras, if_full choice) {
    gate_state& gate = *to_.gate;
    const bool is_checked = gate.checks_submitters.load(relaxed);
    if (is_checked) require_open(gate);
    if (needs_extras) extras_ = make_extras(gate, to_.options, traits_);
    if (!is_checked) return;
    try {
        const place taken = take_place(to_, extras_, choice, traits_.is_permit);
        holds_place_ = taken.is_held;
        turned_away_ = taken.is_refused;
        rejected_ = taken.gave_up;
    } catch (...) {
        undo();
        throw;
    }
}

TASKGATE_FLATTEN void submission::submit(task& work) {
    work.traits = traits_;
    work.rejected = rejected_;
    work.extras = std::exchange(extras_, nullptr);
    if (traits_.has_future) {
        static_cast<future_base&>(work).bind(*to_.gate, to_.gate->process);
        per_thread<newest_future>().address = &work;
    }
    if (membership* member = membership_of(work)) {
        member->group = to_.group;
        member->owner = &work;
    }
    accept(*to_.gate, work);
    holds_place_ = false;
}

void submission::undo() noexcept {
    if (extras_ != nullptr) drop_user_parts(*extras_);
    if (!holds_place_ && (extras_ == nullptr || extras_->claim.key == nullptr)) {
        delete extras_;
        return;
    }
    const caller_lock lock{*to_.gate};
    if (holds_place_) lock->tasks.give_back_place(*to_.gate);
    if (extras_ != nullptr) task_tracker::release_key_place(*extras_);
    lock->tasks.free_extras(extras_);
}

task_extras* make_extras(gate_state& gate, const task_options* options, task_traits traits) {
    const nanoseconds deadline =
        options != nullptr ? deadline_after(options->start_within.nanoseconds()) : never;
    auto* extras = new task_extras{gate, options, traits, deadline};
    if (!traits.is_permit) extras->locals = retain(current_locals());
    return extras;
}

void accept(gate_state& gate, task& work) {
    work.stamp = gate.needs_fine_stamps ? now() : coarse_now();
    // Read now, since a stop token may reject the task as soon as it is watched.
    const bool may_push = work.rejected == rejection::none && !work.traits.is_permit;
    if (work.extras != nullptr) announce(gate, work);
    if (may_push &&
        (needs_timer(work) ? try_push_timed(gate, work) : gate.tree.inbox.try_push(work))) {
        return;
    }
    accept_under_lock(gate, work);
}

void require_open(const gate_state& gate) {
    for (const gate_state* level = &gate; level != nullptr; level = level->parent_gate()) {
        if (level->is_closed.load(relaxed) && !is_called_from_inside(*level)) throw closed{};
    }
}

}  // namespace taskgate::detail
