#include "awaited_work.hpp"

#include <new>

namespace taskgate::detail {
namespace {

task* first_queued_in(const gate_node& gate) noexcept {
    task* first = first_in_line(gate);
    if (first == nullptr)
        admission::for_each_queued(gate, [&](task& any) { return !(first = &any); });
    return first;
}

task* first_rejected_in(const gate_state& gate) noexcept {
    if (gate.settling == 0) return nullptr;
    if (const task_extras* first = gate.rejected.front()) return first->work;
    for (const list_hook<gate_node>& child : gate.children) {
        if (task* first = first_rejected_in(static_cast<gate_state&>(child.owner))) return first;
    }
    return nullptr;
}

/// The waiter settles it, since the thread that would may be held up by an earlier task's
/// destructors. Whoever waits for a root waits for those too.
task* rejected_awaited(const goal& wants) noexcept {
    task* first = wants.work;
    if (first == nullptr && wants.group != nullptr) {
        if (const membership* member = wants.group->rejected.front()) first = member->owner;
    } else if (wants.is_for_a_gate() && !wants.is_a_race() && wants.gate.parent != nullptr) {
        first = first_rejected_in(wants.gate);
    }
    return first != nullptr && may_settle(*first) ? first : nullptr;
}

obstacle try_start_here(task_tracker& tasks, wait& waiter, worker& thread, task& work) noexcept {
    set_own_loans(waiter.borrowed, thread, work, tasks.queue.claim_of(work));
    return try_start_on_loan(tasks, work, waiter, waiter, thread);
}

void stall_on(stall& stalled, const obstacle& by, const task& work, const wait& waiter) noexcept {
    stalled.join(by, demand_of(work), waiter.borrowed[by.where->depth]);
}

/// Null if there is no memory for it.
members_of_key* try_set_aside(group_state& group, task& work) noexcept {
    try {
        const key_queue* key = work.extras->claim.key;
        members_of_key& set_aside = group.by_key.try_emplace(key, group, key).first->second;
        set_aside.members.push_back(*work.member());
        return &set_aside;
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

bool follows_members_set_aside(const group_state& group, const task& work) noexcept {
    if (group.by_key.empty() || work.extras == nullptr) return false;
    const auto found = group.by_key.find(work.extras->claim.key);
    return found != group.by_key.end() && !found->second.members.empty();
}

/// Each member is passed over at most once, and after that only its key is.
bool try_start_member(task_tracker& tasks, wait& waiter, worker& thread) noexcept {
    group_state& group = *waiter.wants.group;
    for (;;) {
        members_of_key* set_aside = group.keys_to_try.front();
        const membership* member =
            (set_aside != nullptr ? set_aside->members : group.queued).front();
        if (member == nullptr) {
            if (set_aside == nullptr) return false;
            group.by_key.erase(set_aside->key);
            continue;
        }
        task& work = *member->owner;
        if (set_aside == nullptr && follows_members_set_aside(group, work)) {
            try_set_aside(group, work);
            continue;
        }
        const obstacle found = try_start_here(tasks, waiter, thread, work);
        if (!found) return true;
        if (found.where->is_key && set_aside == nullptr) set_aside = try_set_aside(group, work);
        const bool may_pass_over = found.where->is_key && set_aside != nullptr;
        stall_on(may_pass_over ? *set_aside : waiter.stalled, found, work, waiter);
        if (!may_pass_over) return false;
    }
}

/// False if those behind it in its list need not try.
bool serve(task_tracker& tasks, stall& stalled) noexcept {
    if (stalled.waiter == nullptr) {
        auto& set_aside = static_cast<members_of_key&>(stalled);
        group_state& group = set_aside.group;
        group.keys_to_try.push_back(set_aside);
        for (wait& each : group.waits) reconsider(tasks, each);
        return true;
    }
    wait& waiter = *stalled.waiter;
    const obstacle before = stalled.held_by;
    unlink(stalled);
    if (waiter.has_lenders && !waiter.is_woken()) {
        // Only the waiter can consult the graph, so the queue must wait for it.
        waiter.holds_queue = true;
        ++tasks.root.queue_holds;
        tasks.wake(waiter);
        return true;
    }
    reconsider(tasks, waiter);
    if (!is_linked(stalled) || stalled.held_by != before) return true;
    before.where->stalled_by(before.why).push_front(stalled);
    return false;
}

}  // namespace

task* next_awaited(const goal& wants) noexcept {
    if (wants.work != nullptr)
        return wants.work->state == task_state::queued ? wants.work : nullptr;
    if (wants.group != nullptr) {
        const membership* first = wants.group->queued.front();
        return first != nullptr ? first->owner : nullptr;
    }
    if (wants.what == goal::kind::loan_returned) return nullptr;
    // A producer whose key has a full queue is helped only by a task of that key.
    if (const claim* wanted = wants.wanted;
        wanted != nullptr && wanted->key != nullptr &&
        wants.gate.per_key_pending.load(relaxed) != bound::none) {
        if (const task_extras* first = wanted->key->tasks.top()) return first->work;
    }
    return first_queued_in(wants.gate);
}

bool may_run_awaited(const task_tracker& tasks, const goal& wants) noexcept {
    if (!wants.is_a_race()) return true;
    if (wants.group != nullptr && wants.group->members == 1) return true;
    if (wants.group != nullptr ? !wants.group->started.empty() : wants.gate.running() > 0) {
        return false;
    }
    // The arena's other workers may all be blocked too, or there may be none.
    if (tasks.root.runs_on_arena) return true;
    // Waiters may hold every slot of the shared limit.
    if (tasks.is_starved_of_shared_slots) return true;
    const task* next = next_awaited(wants);
    return next == nullptr || !tasks.queue.is_about_to_start(*next);
}

bool try_serve(task_tracker& tasks, wait& waiter) noexcept {
    const goal& wants = waiter.wants;
    if (waiter.thread == nullptr) return false;
    if (task* rejected = rejected_awaited(wants)) return waiter.rejected.push_back(*rejected), true;
    worker* thread = worker::find(waiter.thread, wants.gate.tree);
    if (thread == nullptr || !thread->runs_tasks() || !may_run_awaited(tasks, wants)) return false;
    if (wants.work == nullptr && wants.group != nullptr) {
        return try_start_member(tasks, waiter, *thread);
    }
    task* work = next_awaited(wants);
    if (work == nullptr) return false;
    const obstacle found = try_start_here(tasks, waiter, *thread, *work);
    if (found) stall_on(waiter.stalled, found, *work, waiter);
    return !found;
}

void reconsider(task_tracker& tasks, wait& waiter) noexcept {
    if (waiter.thread == nullptr || waiter.is_woken()) return;
    const obstacle before = waiter.stalled.held_by;
    if (waiter.wants.is_met() || try_serve(tasks, waiter)) return tasks.wake(waiter);
    // Only the wait graph can tell whether the new obstacle's holders would lend, or are stuck.
    const obstacle after = waiter.stalled.held_by;
    if (after != before && depends_on_holders(after.why)) tasks.wake(waiter);
}

void serve_stalled(task_tracker& tasks) noexcept {
    while (scope* changed = tasks.queue.take_changed_scope()) {
        changed->has_stalled = false;
        for (list<list_node>& stalls : changed->stalled) {
            while (auto* first = static_cast<stall*>(stalls.front())) {
                if (first->is_held_back() || !serve(tasks, *first)) break;
            }
            changed->has_stalled |= !stalls.empty();
        }
    }
}

}  // namespace taskgate::detail
