#pragma once

// The edges of the wait graph. They are not stored: a blocked thread has frames, and a frame's
// future, group and gates list their waits. All of this needs the `graph_lock`.

#include "../lending/awaited_work.hpp"

namespace taskgate::detail {

/// It is in the graph, and nothing has told it to go on.
[[nodiscard]] inline bool is_blocked(const wait& waiter) noexcept {
    return is_linked(waiter.in_graph) && !waiter.is_woken();
}

/// Calls `visit(frame&)` for the frames of a thread, from the top.
template <class Visit>
void for_each_frame(worker* innermost, Visit visit) {
    for (worker* thread = innermost; thread != nullptr; thread = thread->outer) {
        for (frame* each = thread->top; each != nullptr; each = each->outer) visit(*each);
    }
}

/// The reader of an ordered stream, which needs another item first.
[[nodiscard]] inline bool needs_it_only_later(const wait& waiter, const frame& running) noexcept {
    return waiter.wants.what == goal::kind::item && waiter.wants.work != running.subject();
}

/// Calls `visit(wait&)` for each task that waits for the task in `running` to end, blocked or not.
template <class Visit>
void for_each_waiter_of(const frame& running, Visit visit) {
    const auto if_task = [&](wait& each) {
        if (each.thread != nullptr) visit(each);
    };
    for (const remote_loan* each = running.borrowed_from; each != nullptr;
         each = each->next_of_borrower) {
        wait* lender = each->lender_thread->blocked;
        if (lender != nullptr && lender->wants.lender == each->lender) visit(*lender);
    }
    const task* work = running.subject();
    if (work != nullptr && work->traits.has_future) {
        for_each_wait_on(static_cast<const future_base&>(*work), if_task);
    }
    if (running.group != nullptr) {
        for (wait& each : running.group->waits) if_task(each);
    }
    gate_of(running.held).for_each_level([&](gate_state& gate) {
        for (wait& each : gate.idle_waits) {
            const goal& wants = each.wants;
            if (wants.work == nullptr || (wants.work == work && !wants.is_met())) if_task(each);
        }
    });
}

/// Calls `visit(task&)` for the queued tasks that `wants` could start with: for a group, the first
/// of each key that is set aside, and the first of the rest. `visit` returns true to stop.
template <class Visit>
bool any_candidate(const goal& wants, Visit visit) {
    if (wants.group != nullptr && wants.work == nullptr) {
        for (const auto& [key, set_aside] : wants.group->by_key) {
            const membership* first = set_aside.members.front();
            if (first != nullptr && visit(*first->owner)) return true;
        }
    }
    task* next = next_awaited(wants);
    return next != nullptr && visit(*next);
}

}  // namespace taskgate::detail
