#pragma once

// The one decision for a tree of gates: which waiting task may start. It joins the limits of
// scope.hpp to the order of ready_order.hpp. It takes no lock, reads no clock and cannot fail.

#include <cstddef>
#include <cstdint>

#include "gate_node.hpp"
#include "ready_order.hpp"

namespace taskgate::detail {

class admission {
public:
    explicit admission(gate_node& root) noexcept : root_{root} {}

    [[nodiscard]] claim claim_of(const task& work) const noexcept {
        return work.extras != nullptr ? work.extras->claim : claim{.gate = &root_};
    }

    // The queue.

    /// A retry that `keeps_place` is ranked as it was before.
    TASKGATE_NOINLINE void add(task& work, bool keeps_place = false) noexcept;
    /// Adds `count` plain tasks in one step, unless they need a rank among others.
    [[nodiscard]] bool try_add_plain(list<task>& tasks, std::size_t count) noexcept {
        if (!root_.ranked_tasks.empty()) return false;
        root_.in_order.append(tasks);
        root_.unkeyed += count;
        root_.queued += count;
        return true;
    }
    void remove(task& work) noexcept {
        unlink(work);
        if (&work == overtaking_) overtaking_ = nullptr;
        if (work.extras != nullptr) return remove_with_extras(*work.extras);
        --root_.unkeyed;
        --root_.queued;
    }
    /// `visit` may remove the task that it is given, and returns false to stop.
    template <class Visit>
    static bool for_each_queued(const gate_node& gate, Visit visit) {
        for (const list<task>* tasks : {&gate.in_order, &gate.ranked_tasks}) {
            for (task& work : *tasks) {
                if (!visit(work)) return false;
            }
        }
        for (const list_hook<gate_node>& child : gate.children) {
            if (!for_each_queued(child.owner, visit)) return false;
        }
        return true;
    }

    // The decision.

    /// The task that may start now, if any.
    [[nodiscard]] task* next() const noexcept {
        if (root_.is_queue_stopped()) return nullptr;
        if (overtaking_ != nullptr && may_overtake()) return overtaking_;
        task* first = first_in_line(root_);
        return first != nullptr && root_.obstacle_for(demand_of(*first), {}) == reason::none
                   ? first
                   : nullptr;
    }
    /// About how many could start now, and 0 exactly if none can.
    [[nodiscard]] std::uint64_t startable() const noexcept {
        const std::uint64_t count = startable_in(root_);
        return count == 0 && overtaking_ != nullptr && next() != nullptr ? 1 : count;
    }
    /// Whatever its place in the queue. A lack of something that is held is named first.
    [[nodiscard]] static obstacle obstacle_for(const claim& wanted, const loans* lent) noexcept;
    /// Can `work` start, and all that is ahead of it too?
    [[nodiscard]] bool is_about_to_start(const task& work) const noexcept;
    /// Lets awaited work that only a worker can run go first, if `lent` is enough for it.
    void let_overtake(task* work, const loans& lent) noexcept {
        overtaking_ = work;
        overtakers_loans_ = &lent;
    }
    [[nodiscard]] bool is_overtaker(const task& work) const noexcept {
        return &work == overtaking_;
    }
    [[nodiscard]] bool may_have_overtaker() const noexcept { return overtaking_ != nullptr; }
    /// Is such a task about to start? One that something else stops by now loses its right.
    [[nodiscard]] bool has_overtaker() noexcept {
        if (overtaking_ != nullptr && !may_overtake()) overtaking_ = nullptr;
        return overtaking_ != nullptr;
    }
    /// The one condition that limits put on the fast path: would any task that ends let the oldest
    /// plain one start, and change nothing else?
    [[nodiscard]] bool counts_only_slots() const noexcept {
        return root_.own.counts_only_slots() && root_.throttled_until == 0 && !root_.has_stalled &&
               !root_.is_queue_stopped() && root_.running() <= root_.own.concurrency &&
               root_.ranked_tasks.empty() && root_.children.empty() && overtaking_ == nullptr;
    }

    // What a start takes.

    /// Takes `work` out of the queue, and all that it needs but for what is `lent`, which may be
    /// null. `time` is `never` if no rate and no turn needs it.
    void start(task& work, const claim& wanted, const loans* lent, nanoseconds time) noexcept {
        remove(work);
        if (time != never) record_start(wanted, time);
        take(wanted, lent);
    }
    void take(const claim& wanted, const loans* lent) noexcept {
        for_each_scope(wanted, [&](scope& each) { each.take(wanted.asked, loan_in(each, lent)); });
        reorder(wanted);
    }
    void release(const claim& held, const loans* lent) noexcept {
        for_each_scope(held, [&](scope& each) {
            each.release(held.asked, loan_in(each, lent));
            note_change(each);
        });
        reorder(held);
    }
    void correct_cost(claim& held, std::uint64_t cost, nanoseconds started_at,
                      nanoseconds time) noexcept;
    /// `change` is 1 as a task begins to wait for its retry, and -1 as that ends.
    void count_backoff(const claim& wanted, int change) noexcept;

    // Keys and child gates.

    /// Sets `claim.key`, if the task has one, until `leave_key`.
    void join_key(task_extras& extras) noexcept;
    TASKGATE_NOINLINE void leave_key(task_extras& extras) noexcept;
    void attach(gate_node& child) noexcept;
    /// For a gate that has no tasks and no children. It forgets its keys and rates.
    void detach(gate_node& gate) noexcept;

    // Changes from outside.

    /// Follows a change to the gate's `own` limits, its pause or its holds.
    void gate_changed(gate_node& gate) noexcept;
    /// Follows a change to its `per_key` limits.
    void keys_changed(gate_node& gate) noexcept;
    /// Throttles the claim's key, or its gate if it has none.
    void throttle(const claim& of, nanoseconds until) noexcept;

    /// Ends the throttles, and forgets the starts, that `time` has passed.
    void advance(nanoseconds time) noexcept {
        if (next_change() <= time) expire(time);
    }
    [[nodiscard]] nanoseconds next_change() const noexcept {
        return timed_.empty() ? never : timed_.top()->heap_node<nanoseconds>::key;
    }
    /// The records of keys' rates and throttles, which only time frees.
    [[nodiscard]] std::size_t timed_keys() const noexcept { return timed_keys_; }

    /// A scope with stalled work that may now be able to start, or else null.
    [[nodiscard]] scope* take_changed_scope() noexcept { return changed_.pop_front(); }
    [[nodiscard]] bool has_changed_scopes() const noexcept { return !changed_.empty(); }
    void note_change(scope& changed) noexcept {
        if (changed.has_stalled) changed_.push_back(changed);
    }

private:
    TASKGATE_NOINLINE void record_start(const claim& wanted, nanoseconds time) noexcept;
    static void reorder(const claim& changed) noexcept {
        if (changed.key != nullptr) reorder_keys(*changed.key);
        if (changed.gate->parent != nullptr) detail::reorder(*changed.gate);
    }
    TASKGATE_NOINLINE static void reorder_keys(key_queue& own) noexcept;
    TASKGATE_NOINLINE void remove_with_extras(task_extras& extras) noexcept;
    [[nodiscard]] TASKGATE_NOINLINE bool may_overtake() const noexcept;
    [[nodiscard]] nanoseconds next_stamp(nanoseconds least) noexcept {
        return last_stamp_ = std::max(least, last_stamp_ + 1);
    }

    template <class Change>
    void change_logs(const claim& of, Change change) noexcept;
    void expire(nanoseconds time) noexcept;
    void drop_oldest_key_start(gate_node& gate) noexcept;
    void key_changed(key_queue& key) noexcept;
    void free_if_unneeded(key_queue* key) noexcept;
    void reschedule(gate_node& gate) noexcept;

    gate_node& root_;
    task* overtaking_ = nullptr;
    const loans* overtakers_loans_ = nullptr;
    nanoseconds last_stamp_ = 0;
    /// Gates by their next change, and throttled keys.
    heap<scope, nanoseconds> timed_;
    std::size_t timed_keys_ = 0;
    list<scope> changed_;
};

}  // namespace taskgate::detail
