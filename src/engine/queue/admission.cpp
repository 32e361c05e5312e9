#include "admission.hpp"

#include <algorithm>
#include <utility>

namespace taskgate::detail {
namespace {

bool is_ranked(const task_extras& extras) noexcept {
    return extras.priority != 0 || extras.claim.key != nullptr;
}

void reorder_from_here_down(key_queue& key) noexcept {
    reorder(key);
    reorder_in_children(key);
}

/// Follows a task's joining or leaving `own`.
void reorder_after_queueing(key_queue& own) noexcept {
    for (key_queue* key = &own; key != nullptr; key = key->parent) {
        if (update_saving(*key)) reorder_from_here_down(*key);
    }
    reorder(own);
}

}  // namespace

// The queue.

void admission::add(task& work, bool keeps_place) noexcept {
    if (!keeps_place) work.stamp = next_stamp(work.stamp);
    task_extras* extras = work.extras;
    if (extras != nullptr) join_key(*extras);
    const claim wanted = claim_of(work);
    gate_node& gate = *wanted.gate;
    for_each_scope(wanted, [&](scope& each) { each.count_queued(wanted.asked, 1); });

    if (wanted.key == nullptr) ++gate.unkeyed;
    if (extras == nullptr || !is_ranked(*extras)) {
        gate.in_order.push_back(work);
    } else {
        gate.ranked_tasks.push_back(work);
        extras->rank() = work.stamp - int128{extras->priority} * gate.ageing;
        (wanted.key != nullptr ? wanted.key->tasks : gate.by_priority).push(*extras);
    }
    if (wanted.key != nullptr) {
        ++wanted.key->task_count;
        reorder_after_queueing(*wanted.key);
    }
    detail::reorder(gate);
}

void admission::remove_with_extras(task_extras& extras) noexcept {
    const claim& wanted = extras.claim;
    for_each_scope(wanted, [&](scope& each) { each.count_queued(wanted.asked, -1); });
    if (wanted.key != nullptr) {
        wanted.key->tasks.erase(extras);
        --wanted.key->task_count;
        reorder_after_queueing(*wanted.key);
    } else {
        wanted.gate->by_priority.erase(extras);
        --wanted.gate->unkeyed;
    }
    detail::reorder(*wanted.gate);
}

void admission::reorder_keys(key_queue& own) noexcept {
    for (key_queue* key = &own; key != nullptr; key = key->parent) {
        update_saving(*key);
        key->limits != limit_values{} ? reorder_from_here_down(*key) : detail::reorder(*key);
    }
}

// The decision.

obstacle admission::obstacle_for(const claim& wanted, const loans* lent) noexcept {
    obstacle found;
    for_each_scope(wanted, [&](scope& each) {
        if (depends_on_holders(found.why)) return;
        const loan from_waiters = loan_in(each, lent);
        reason why = each.obstacle_for(wanted.asked, from_waiters);
        if (why == reason::none && !each.is_key && !from_waiters.ignores_pause &&
            static_cast<gate_node&>(each).is_paused) {
            why = reason::pause;
        }
        if (why != reason::none && (!found || depends_on_holders(why))) found = {why, &each};
    });
    return found;
}

bool admission::may_overtake() const noexcept {
    return !obstacle_for(claim_of(*overtaking_), overtakers_loans_);
}

bool admission::is_about_to_start(const task& work) const noexcept {
    if (next() == &work) return true;
    const claim wanted = claim_of(work);
    if (wanted.key != nullptr && wanted.key->offered < wanted.key->task_count &&
        (wanted.key->offered == 0 || wanted.key->tasks.top() != work.extras)) {
        return false;
    }
    for (const gate_node* gate = wanted.gate; gate != nullptr; gate = gate->parent) {
        if (startable_in(*gate) < gate->ready()) return false;
    }
    return !obstacle_for(wanted, nullptr);
}

// What a start takes.

/// Calls `change(scope&)` for each scope of the claim that has a rate.
template <class Change>
void admission::change_logs(const claim& of, Change change) noexcept {
    for_each_scope(of, [&](scope& each) {
        if (!each.limits.rate.is_limited()) return;
        const std::size_t before = each.log.size();
        change(each);
        if (each.is_key) timed_keys_ += each.log.size() - before;
        if (before == 0) {
            reschedule(each.is_key ? static_cast<key_queue&>(each).gate
                                   : static_cast<gate_node&>(each));
        }
    });
}

void admission::record_start(const claim& wanted, nanoseconds time) noexcept {
    change_logs(wanted, [&](scope& each) {
        each.log.record(each, each.limits.rate, time, 1, wanted.asked.cost);
    });
    if (root_.children.empty() && !root_.is_fair) return;
    const nanoseconds turn = next_stamp(time);
    if (wanted.key != nullptr) wanted.key->last_turn = turn;
    wanted.gate->last_own_turn = turn;
    for (gate_node* gate = wanted.gate; gate != nullptr; gate = gate->parent)
        gate->last_turn = turn;
}

void admission::correct_cost(claim& held, std::uint64_t cost, nanoseconds started_at,
                             nanoseconds time) noexcept {
    change_logs(held, [&](scope& each) {
        each.log.correct(each, each.limits.rate, started_at, time, held.asked.cost, cost);
        note_change(each);
    });
    held.asked.cost = cost;
    reorder(held);
}

void admission::count_backoff(const claim& wanted, int change) noexcept {
    for_each_scope(wanted, [&](scope& each) {
        each.in_backoff += static_cast<std::size_t>(change);
        note_change(each);
    });
    reorder(wanted);
}

// Keys and child gates.

void admission::join_key(task_extras& extras) noexcept {
    key_request* request = std::exchange(extras.requested_key, nullptr);
    key_queue* below = nullptr;
    for (gate_node* gate = extras.claim.gate; request != nullptr; gate = gate->parent) {
        key_queue* key = gate->keys.find(request->text, request->hash);
        if (key != nullptr) {
            key_request::drop(std::exchange(request, nullptr));  // it is in the ancestors already
        } else {
            key = &std::exchange(request, request->for_parent)->become_queue(*gate);
            gate->keys.insert(*key);
        }
        if (below == nullptr) {
            extras.claim.key = key;
            ++key->users;
        } else {
            below->parent = key;
            key->in_children.push_back(below->in_parent);
        }
        below = key;
    }
}

void admission::leave_key(task_extras& extras) noexcept {
    if (key_queue* key = std::exchange(extras.claim.key, nullptr)) {
        --key->users;
        free_if_unneeded(key);
    }
}

void admission::free_if_unneeded(key_queue* key) noexcept {
    while (key != nullptr && !key->is_needed()) {
        key->gate.keys.erase(*key);
        delete std::exchange(key, key->parent);
    }
}

void admission::attach(gate_node& child) noexcept {
    child.parent->children.push_back(child.in_parent);
}

void admission::detach(gate_node& gate) noexcept {
    while (gate.own_log.drop_oldest() != nullptr) continue;
    while (gate.key_log.size() > 0) drop_oldest_key_start(gate);
    list<scope> throttled;
    gate.keys.for_each([&](key_queue& key) { throttled.push_back(key); });
    while (auto* key = static_cast<key_queue*>(throttled.pop_front())) {
        timed_.erase(*key);
        --timed_keys_;
        key->throttled_until = 0;
        free_if_unneeded(key);
    }
    timed_.erase(gate);
    gate.forget_stalled();
    unlink(gate.in_parent);
}

// Changes from outside.

void admission::gate_changed(gate_node& gate) noexcept {
    reschedule(gate);
    note_change(gate);
    detail::reorder(gate);
}

void admission::keys_changed(gate_node& gate) noexcept {
    gate.keys.for_each([this](key_queue& key) { key_changed(key); });
    gate_changed(gate);
}

void admission::key_changed(key_queue& key) noexcept {
    note_change(key);
    update_saving(key);
    reorder_from_here_down(key);
    detail::reorder(key.gate);
}

void admission::throttle(const claim& of, nanoseconds until) noexcept {
    if (key_queue* key = of.key; key != nullptr && !key->text.empty()) {
        if (key->throttled_until == 0) ++timed_keys_;
        key->throttled_until = std::max(key->throttled_until, until);
        timed_.place(*key, key->throttled_until);
        key_changed(*key);
    } else {
        of.gate->throttled_until = std::max(of.gate->throttled_until, until);
        gate_changed(*of.gate);
    }
}

void admission::expire(nanoseconds time) noexcept {
    while (next_change() <= time) {
        scope& due = *timed_.top();
        if (due.throttled_until <= time) due.throttled_until = 0;
        if (due.is_key) {
            timed_.erase(due);
            --timed_keys_;
            key_changed(static_cast<key_queue&>(due));
            free_if_unneeded(static_cast<key_queue*>(&due));
            continue;
        }
        auto& gate = static_cast<gate_node&>(due);
        while (gate.own_log.next_expiry(gate.own.rate) <= time) gate.own_log.drop_oldest();
        while (gate.key_log.next_expiry(gate.per_key.rate) <= time) drop_oldest_key_start(gate);
        gate_changed(gate);
    }
}

void admission::drop_oldest_key_start(gate_node& gate) noexcept {
    auto* key = static_cast<key_queue*>(gate.key_log.drop_oldest());
    --timed_keys_;
    key_changed(*key);
    free_if_unneeded(key);
}

void admission::reschedule(gate_node& gate) noexcept {
    const nanoseconds next = std::min({gate.own_log.next_expiry(gate.own.rate),
                                       gate.key_log.next_expiry(gate.per_key.rate),
                                       gate.throttled_until != 0 ? gate.throttled_until : never});
    next == never ? timed_.erase(gate) : timed_.place(gate, next);
}

}  // namespace taskgate::detail
