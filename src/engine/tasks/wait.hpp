#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>

#include <taskgate/detail/future_base.hpp>

#include "../../runtime/parker.hpp"
#include "group_state.hpp"
#include "worker.hpp"

namespace taskgate::detail {

/// What a thread waits for.
struct goal {
    enum class kind : std::uint8_t {
        future,       ///< `work` has ended.
        item,         ///< `work`, an ordered stream's item number `count`, has ended.
        members,      ///< `group` has at most `count` members.
        next_result,  ///< `group` has a result, or has stopped.
        idle,
        drained,        ///< For the destructor.
        threads_gone,   ///< For the destructor, after `drained`. The waiter checks it itself.
        place,          ///< `count` places in the queue, for `wanted`. The waiter checks it itself.
        loan_returned,  ///< To `lender`.
        slot_returned   ///< `work` no longer has `shared_slot`. After that it may be gone.
    };

    [[nodiscard]] bool is_met() const noexcept {
        switch (what) {
            case kind::future:
                return work->state >= task_state::settling;
            case kind::item:
                // A failed item may be gone.
                return group->failure_index <= count || work->state == task_state::finished;
            case kind::members:
                return group->members <= count;
            case kind::next_result:
                return group->last_kept != nullptr || group->stopped.load(relaxed);
            case kind::idle:
                return gate.is_idle();
            case kind::drained:
                return gate.has_drained();
            case kind::loan_returned:
                return lender->lent_out == nullptr;
            case kind::slot_returned:
                return shared_slot->expired();
            case kind::threads_gone:
            case kind::place:
                break;
        }
        return false;
    }

    [[nodiscard]] bool is_for_a_gate() const noexcept {
        return work == nullptr && group == nullptr && lender == nullptr;
    }
    /// Any one of several tasks meets it, so running one of them may delay it.
    [[nodiscard]] bool is_a_race() const noexcept {
        return what == kind::next_result || what == kind::place;
    }

    kind what;
    gate_state& gate;
    task* work = nullptr;
    group_state* group = nullptr;
    std::size_t count = 0;
    const claim* wanted = nullptr;
    const frame* lender = nullptr;
    const std::weak_ptr<const lent_shared_slot>* shared_slot = nullptr;
    /// The waiter is a destructor, which can neither throw nor safely give up.
    bool is_last_resort = false;
};

/// One sleep of a thread that waits for a goal. It is in a list of the future, group or gate in
/// question, whose scheduler's lock guards it. Whoever changes what it could do wakes it.
struct wait : list_node {
    wait(const goal& for_what, worker* waiting) noexcept : wants{for_what}, thread{waiting} {
        stalled.waiter = this;
    }

    [[nodiscard]] bool is_woken() const noexcept { return parked.is_woken(); }

    const goal& wants;
    /// The thread's innermost. Null for a caller that is in no task, and so holds nothing.
    worker* const thread;
    parker parked;
    stall stalled;
    list_hook<wait> in_scheduler{*this};

    // What the thread is to do when it wakes.

    /// Run the task in this frame, which is on top of `granted_to`.
    frame granted;
    worker* granted_to = nullptr;
    loans borrowed;
    /// Settle these.
    list<task> rejected;
    /// The wait is part of a cycle. It ends with this, unless a task in `rejected` does instead.
    std::exception_ptr deadlock_error;
    bool has_victim = false;
    /// End the wait: a task of the gate waits for this producer, which so counts as one of its own.
    bool may_exceed_bound = false;
    /// Ask the wait graph again, and then let the queue go on.
    bool holds_queue = false;

    // For the wait graph.

    list_hook<wait> in_graph{*this};
    /// Other threads' tasks would lend all that the work lacks, but for what `stalled` says.
    bool has_lenders = false;
    /// The thread runs `granted`. Its task still waits for the goal, and can lend to it.
    bool is_suspended = false;
    /// What this thread holds may be on loan.
    bool has_lent = false;
    /// For a race: the task that has borrowed a slot of the shared limit, which it must outlast.
    task* slot_borrower = nullptr;
    std::weak_ptr<const lent_shared_slot> borrowed_slot;
    std::uint64_t visited_in = 0;
};

/// Calls `visit(wait&)` for each task that waits for the future.
template <class Visit>
void for_each_wait_on(const future_base& awaited, Visit visit) {
    list_node* const first = awaited.waits;
    for (list_node* at = first; at != nullptr; at = at->next != first ? at->next : nullptr) {
        visit(static_cast<wait&>(*at));
    }
}

}  // namespace taskgate::detail
