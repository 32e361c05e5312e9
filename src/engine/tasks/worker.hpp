#pragma once

// What a thread is doing for a scheduler. That scheduler's lock guards all of it.

#include <cstdint>
#include <utility>

#include <taskgate/shared_limit.hpp>

#include "../../platform/thread.hpp"
#include "gate_state.hpp"

namespace taskgate::detail {

struct frame;
struct wait;
struct worker;

/// A frame's share of one scope, lent to a frame on another thread. It is in a chain of each.
struct remote_loan : pooled {
    const scope* what = nullptr;
    frame* lender = nullptr;
    const worker* lender_thread = nullptr;
    /// Null while the borrower is an overtaker that has not started.
    const worker* borrower_thread = nullptr;
    remote_loan* next_of_lender = nullptr;
    remote_loan* next_of_borrower = nullptr;
};

/// What a running task or a permit holds.
struct holding {
    claim held;
    /// The part of that which is borrowed. Null for none.
    loans* borrowed = nullptr;
    /// Only known while the scheduler keeps time.
    nanoseconds started_at = 0;
    shared_limit::token shared_slot = 0;
    bool owns_shared_slot = false;
};

/// A task that a thread runs or settles. A task that waits has more frames on top of it.
struct frame : holding {
    /// The task whose end waits for this frame's. Null once only its result is left.
    [[nodiscard]] const task* subject() const noexcept {
        return work != nullptr ? work : discarded;
    }

    /// Takes a chain of loans. `thread` is the frame's.
    void add_loans(const worker& thread, remote_loan* chain) noexcept {
        while (remote_loan* each = chain) {
            chain = std::exchange(each->next_of_borrower, std::exchange(borrowed_from, each));
            each->borrower_thread = &thread;
            is_altered = true;
        }
    }

    /// Null if the task is only being settled. The frame then holds nothing.
    task* work = nullptr;
    /// The task whose captures the thread destroys, if it is `discarding`.
    const task* discarded = nullptr;
    group_state* group = nullptr;
    frame* outer = nullptr;
    /// The wait of the frame below, if that is suspended while this runs.
    const wait* suspended = nullptr;
    remote_loan* borrowed_from = nullptr;
    /// Its task cannot go on until these are back.
    remote_loan* lent_out = nullptr;
    /// Its task has changed what it holds, so that it cannot pass to the next as it is.
    bool is_altered = false;
};

/// A thread inside a scheduler: one that runs its tasks, or one that only settles them. Whatever
/// such a thread calls counts as coming from the gate's own tasks.
struct worker : list_node {
    explicit worker(scheduler& inside) noexcept
        : tree{inside}, outer{std::exchange(innermost(), this)} {}
    worker(const worker&) = delete;
    worker& operator=(const worker&) = delete;
    ~worker() { innermost() = outer; }

    /// A task that cancels another gate's task is inside both schedulers while it settles that.
    static worker*& innermost() noexcept { return per_thread<worker*>(); }

    /// The same thread in `wanted`, or null.
    [[nodiscard]] static worker* find(worker* innermost, const scheduler& wanted) noexcept {
        while (innermost != nullptr && &innermost->tree != &wanted) innermost = innermost->outer;
        return innermost;
    }
    [[nodiscard]] static worker* in(const scheduler& wanted) noexcept {
        return find(innermost(), wanted);
    }

    /// The others only settle them.
    [[nodiscard]] bool runs_tasks() const noexcept { return is_linked(*this); }

    template <class Test>
    [[nodiscard]] bool has_frame(Test test) const {
        for (const frame* each = top; each != nullptr; each = each->outer) {
            if (test(*each)) return true;
        }
        return false;
    }
    [[nodiscard]] bool is_inside(const gate_state& gate) const noexcept {
        return gate.parent == nullptr ||
               has_frame([&](const frame& own) { return own.held.gate->is_within(gate); });
    }

    /// Null if it only settles tasks.
    [[nodiscard]] frame* top_task() const noexcept {
        frame* found = top;
        while (found != nullptr && found->work == nullptr) found = found->outer;
        return found;
    }

    scheduler& tree;
    worker* const outer;
    frame* top = nullptr;
    /// Set while the thread is in the wait graph. Writing it takes the graph's lock too.
    wait* blocked = nullptr;
    /// For the bottom frame, if that comes to borrow. The others have their waiter's.
    loans bottom_loans;
    platform::thread_id thread = platform::this_thread_id();
    /// When it came from the user's arena, by the coarse clock. `never` for the library's threads.
    nanoseconds borrowed_at = never;
    /// For worker pacing.
    std::uint64_t last_start = 0;
    // Odd while the thread is in an observer or a callable's destructor. Only it writes this, and
    // worker pacing reads it as a hint, so it orders nothing.
    atomic<std::uint32_t> hook_steps{0};
    std::uint32_t hook_steps_at_check = 0;
    // The latest task to make a timed wait for a future. Snapshots compare it, so it orders
    // nothing.
    atomic<const task*> polling{nullptr};
};

[[nodiscard]] inline bool is_called_from_inside(const gate_state& gate) noexcept {
    const worker* me = worker::in(gate.tree);
    return me != nullptr && me->is_inside(gate);
}

}  // namespace taskgate::detail
