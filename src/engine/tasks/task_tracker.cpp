#include "task_tracker.hpp"

#include <algorithm>
#include <utility>

namespace taskgate::detail {
namespace {

bool has_serial_key(const claim& wanted) noexcept {
    bool found = false;
    for_each_scope(wanted, [&](const scope& each) { found |= each.is_serial_key(); });
    return found;
}

}  // namespace

outcome outcome_of(rejection why) noexcept {
    if (why == rejection::cancelled || why == rejection::cleared) return outcome::cancelled;
    return why == rejection::expired ? outcome::expired : outcome::failed;
}

// Arriving.

TASKGATE_FLATTEN void task_tracker::enqueue_all(task* newest) noexcept {
    list<task> arrivals;
    std::size_t count = 0;
    bool are_all_plain = true;
    for (; newest != nullptr; ++count) {
        task& work = *newest;
        platform::prefetch(&work, -4096);  // a submitter's tasks lie in address order
        newest = static_cast<task*>(std::exchange(work.next, nullptr));
        arrivals.push_front(work);
        are_all_plain &= work.extras == nullptr && !work.traits.in_group;
        set_state(work, task_state::queued);
    }
    if (are_all_plain && queue.try_add_plain(arrivals, count)) {
        root.submitted += count;
        note_for_review(root);
    } else {
        for (task& work : arrivals) add_arrival(work);
    }
}

void task_tracker::enqueue(task& work) noexcept {
    set_state(work, task_state::queued);
    add_arrival(work);
}

void task_tracker::add_arrival(task& work) noexcept {
    gate_state& gate = gate_of(queue.claim_of(work));
    gate.for_each_level([&](gate_state& each) {
        work.traits.is_permit ? ++each.permit_requests : ++each.submitted;
    });
    if (group_state* group = group_of(work)) ++group->members;
    queue.add(work);
    if (task_extras* extras = work.extras) {
        release_key_place(*extras);
        set_deadline(*extras, extras->start_by);
        keeps_time |= has_timed_stop(work);
        note_change(gate);
    }
    add_to_group(work, false);
    note_for_review(gate);
}

void task_tracker::add_to_group(task& work, bool is_retry) noexcept {
    membership* member = membership_of(work);
    if (member == nullptr) return;
    member->group->add_queued(*member, queue.claim_of(work).key, is_retry);
    wake_tasks_in(member->group->waits);
}

void task_tracker::reserve_key_place(task_extras& extras) noexcept {
    extras.reserves_key_place = true;
    for (key_queue* key = extras.claim.key; key != nullptr; key = key->parent) ++key->reserved;
}

void task_tracker::release_key_place(task_extras& extras) noexcept {
    if (!std::exchange(extras.reserves_key_place, false)) return;
    for (key_queue* key = extras.claim.key; key != nullptr; key = key->parent) --key->reserved;
}

/// A task that waits can run or settle the work itself, which a caller from outside cannot.
void task_tracker::wake_tasks_in(list<wait>& waits) noexcept {
    for (wait& each : waits) {
        if (each.thread != nullptr) wake(each);
    }
}

// Starting.

void task_tracker::start_timeout(task_extras& extras) noexcept {
    extras.timeout_at = later(now, extras.timeout);
    set_deadline(extras, extras.timeout_at);
}

bool task_tracker::try_grant(task& request) noexcept {
    permit_state& permit = *static_cast<permit_request&>(request).granted;
    if (!take_shared_slot(request, permit)) return false;
    take(request, permit);
    set_state(request, task_state::finished);
    wake_waiters_of(request);

    gate_state& gate = gate_of(permit.held);
    gate.for_each_level([](gate_state& each) { --each.permit_requests, ++each.permits_held; });
    gate.references.fetch_add(1, relaxed);
    permit.extras = std::exchange(request.extras, nullptr);
    permits.push_back(permit);
    deferred.granted_permits.push_back(request);
    return true;
}

// Overtaking.

void task_tracker::let_overtake(task& work, const loans& lent,
                                remote_loan* borrowed_from) noexcept {
    recall_overtakers_loans();
    overtakers_loans_ = lent;
    overtaker_borrowed_from_ = borrowed_from;
    queue.let_overtake(&work, overtakers_loans_);
}

void task_tracker::recall_overtakers_loans() noexcept {
    if (overtaker_borrowed_from_ == nullptr) return;
    queue.let_overtake(nullptr, overtakers_loans_);
    return_loans(std::exchange(overtaker_borrowed_from_, nullptr));
    request_review();
}

void task_tracker::use_overtakers_loans(worker& thread, frame& current) noexcept {
    // A waiter that has come to run it after all brings loans of its own.
    if (current.borrowed != nullptr) recall_overtakers_loans();
    if (overtaker_borrowed_from_ == nullptr) return;
    thread.bottom_loans = overtakers_loans_;
    current.borrowed = &thread.bottom_loans;
    current.add_loans(thread, std::exchange(overtaker_borrowed_from_, nullptr));
}

// Ending.

void task_tracker::return_loans(remote_loan* first) noexcept {
    for (remote_loan* next = first; next != nullptr;) {
        const std::unique_ptr<remote_loan> returned{std::exchange(next, next->next_of_borrower)};
        remote_loan** at = &returned->lender->lent_out;
        while (*at != returned.get()) at = &(*at)->next_of_lender;
        *at = returned->next_of_lender;
        // The lender may go on, or lend again.
        if (wait* lender = returned->lender_thread->blocked) wake(*lender);
    }
}

/// Blocked tasks may hold all the weight that is left, while unrelated ones still run. The graph
/// then lets awaited work overtake, or run alone.
void task_tracker::review_if_weight_is_lacking(gate_state& changed) noexcept {
    changed.for_each_level([this](gate_state& gate) {
        if (gate.limits.capacity == bound::none) return;
        const auto* awaited = static_cast<const stall*>(gate.stalled_by(reason::weight).front());
        if ((awaited != nullptr && awaited->is_held_back()) ||
            obstacle_for_first(gate) == reason::weight) {
            request_review();
        }
    });
}

void task_tracker::adapt(const holding& done, const attempt_result& end) noexcept {
    using sample = adaptive_limit::sample;
    const bool has_failed = end.result != outcome::succeeded || end.will_retry;
    const sample::kind kind = end.saw_overload ? sample::kind::overloaded
                              : has_failed     ? sample::kind::failed
                                               : sample::kind::succeeded;
    gate_of(done.held).for_each_level([&](gate_state& gate) {
        if (!gate.adaptive) return;
        gate.adaptive->record({done.started_at, now, gate.running(), kind});
        if (gate.own.concurrency == gate.adaptive->limit()) return;
        gate.own.concurrency = gate.adaptive->limit();
        queue.gate_changed(gate);
    });
}

void task_tracker::begin_settling(task& work, gate_state& gate, outcome result) noexcept {
    record_end(work, gate, result, task_state::settling);
    gate.for_each_level([](gate_state& each) { ++each.settling; });
}

void task_tracker::begin_discarding(task& work) noexcept {
    set_state(work, task_state::discarding);
    --rejected_count;
    if (membership* member = membership_of(work)) unlink(*member);
    if (work.extras != nullptr) unlink(*work.extras);
    // Only now, so that tasks that settle slowly hold up their producers.
    give_back_place(gate_of(queue.claim_of(work)));
}

void task_tracker::end_discarding(task& work) noexcept {
    set_state(work, task_state::settling);
    wake_waiters_of(work);
}

void task_tracker::end_settling(gate_state& gate) noexcept {
    gate.for_each_level([](gate_state& each) { --each.settling; });
    note_change(gate);
    note_for_review(gate);
}

/// A task in backoff holds nothing, but counts as pending.
void task_tracker::begin_backoff(task& work, nanoseconds until) noexcept {
    task_extras& extras = *work.extras;
    extras.stop.swap(extras.retry->next_stop);
    set_state(work, task_state::in_backoff);
    in_backoff.push_back(work);
    queue.count_backoff(extras.claim, 1);
    gate_of(extras.claim).for_each_level([](gate_state& each) { each.places.overdraw(); });
    set_deadline(extras, until);
}

void task_tracker::end_backoff(task& work) noexcept {
    const claim& wanted = work.extras->claim;
    const bool keeps_place = has_serial_key(wanted);
    if (!keeps_place) work.stamp = now;
    unlink(work);
    set_state(work, task_state::queued);
    queue.add(work, keeps_place);
    queue.count_backoff(wanted, -1);
    add_to_group(work, true);
    wake_waiters_of(work);
    note_change(gate_of(wanted));
    has_changed = true;
}

void task_tracker::take_back(permit_state& permit) noexcept {
    unlink(permit);
    gate_of(permit.held).for_each_level([](gate_state& each) { --each.permits_held; });
    give_back(permit, {});
    free_extras(permit.extras);
}

// Stopping.

void task_tracker::reject(task& work, rejection why, list<task>& callbacks) noexcept {
    const claim wanted = queue.claim_of(work);
    if (work.state == task_state::in_backoff) {
        queue.count_backoff(wanted, -1);
    } else {
        queue.remove(work);
    }
    set_state(work, task_state::rejected);
    ++rejected_count;
    work.rejected = why;
    callbacks.push_back(work);
    if (work.extras != nullptr) end_attempt(*work.extras);
    gate_of(wanted).for_each_level([&](gate_state& each) {
        ++each.settling;
        if (work.traits.is_permit) {
            --each.permit_requests;
        } else {
            ++each.ended[static_cast<std::size_t>(outcome_of(why))];
        }
    });

    if (wanted.gate != &root) gate_of(wanted).rejected.push_back(*work.extras);
    if (membership* member = membership_of(work)) {
        member->group->rejected.push_back(*member);
        wake_tasks_in(member->group->waits);
    }
    wake_waiters_of(work);
    note_change(gate_of(wanted));
    has_changed = true;
}

bool task_tracker::stop(task& work, rejection why, list<task>& callbacks) noexcept {
    if (work.state == task_state::running) {
        if (work.rejected == rejection::none) work.rejected = why;
        ask_to_stop(work, callbacks);
    }
    if (work.state != task_state::queued && work.state != task_state::in_backoff) return false;
    reject(work, why, callbacks);
    return true;
}

std::size_t task_tracker::reject_pending(gate_state& gate, rejection why,
                                         list<task>& callbacks) noexcept {
    const std::size_t count = gate.pending();
    admission::for_each_queued(gate,
                               [&](task& work) { return reject(work, why, callbacks), true; });
    for (task& work : in_backoff) {
        if (work.extras->claim.gate->is_within(gate)) reject(work, why, callbacks);
    }
    return count;
}

// Changes to what is held.

void task_tracker::set_weight(frame& current, std::uint64_t weight) noexcept {
    queue.release(current.held, current.borrowed);
    current.held.asked.weight = weight;
    queue.take(current.held, current.borrowed);
    current.is_altered = true;
    note_for_review(gate_of(current.held));
}

void task_tracker::set_cost(frame& current, std::uint64_t cost) noexcept {
    if (shared) shared->correct_cost(current.shared_slot, current.held.asked.cost, cost);
    queue.correct_cost(current.held, cost, current.started_at, now);
    current.is_altered = true;
}

void task_tracker::throttle(const claim& of, nanoseconds span) noexcept {
    if (span <= 0) return;
    span = std::min(span, longest_throttle);
    queue.throttle(of, later(now, span));
    keeps_time = true;
    if (shared && of.gate == &root && (of.key == nullptr || of.key->text.empty())) {
        shared->throttle(span);
    }
}

}  // namespace taskgate::detail
