#pragma once

// What each blocked task depends on, at one instant, as a `progress_graph`:
//
//     a blocked thread   moves if any task that it waits for does;
//     a running task     moves if its thread does;
//     a queued task      moves if any holder of what it lacks does.
//
// One moving member is enough for a group's waiter, because that member may yet come to wait for
// some queued task, which could then borrow from the waiter. But a cycle of running tasks alone is
// final whatever else moves, so each thread has a second node, which needs all that it waits for.
//
// A rate, a backoff and a pause count as moving, as does a permit, whose holder nobody knows. So a
// wait is only found stuck if nothing but giving up, as at a deadline, could end it.

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "graph_lock.hpp"
#include "progress_graph.hpp"

namespace taskgate::detail {

/// A queued task that a wait would start if it could.
struct candidate {
    task* work;
    /// With all loans made. None if it lacks only its turn or a thread.
    obstacle lacking;
    progress_graph::node node;
    /// Stuck if its scheduler will never have a worker free for it.
    progress_graph::node worker;
};

struct blocked_task {
    wait* waiter;
    progress_graph::node node;
    /// Stuck if any task that it waits for is in a cycle of running tasks.
    progress_graph::node end_node;
    std::vector<candidate> candidates{};
};

/// Its members may throw `std::bad_alloc`.
class dependencies {
public:
    using node = progress_graph::node;

    explicit dependencies(graph_lock& graph) noexcept : graph_{graph} {}

    void add_wait(wait& waiter);
    /// For the latest wait: what has been `lent` to `work`, and what could be as a last resort.
    void add_candidate(task& work, const loans& lent, const loans& at_most);
    /// Adds what follows from the waits, and finds out which are stuck.
    void solve();

    [[nodiscard]] const std::vector<blocked_task>& blocked() const noexcept { return blocked_; }
    [[nodiscard]] const blocked_task& at(node thread) const {
        return blocked_[by_node_.at(thread)];
    }
    [[nodiscard]] bool is_stuck(node which) const noexcept { return progress_.is_stuck(which); }
    /// How many of the gate's tasks are settling on blocked threads.
    [[nodiscard]] std::size_t blocked_settling_in(const gate_state& gate) const noexcept;
    void set_moving(const wait& waiter);
    [[nodiscard]] std::size_t size() const noexcept { return progress_.size() + frames_; }

    /// The threads' nodes in a knot that `stuck` leads to: it depends on nothing stuck but itself.
    [[nodiscard]] std::vector<node> knot_from(node stuck);

    /// Calls `visit(wait&, const candidate*)` for the waits of a cycle that `stuck` leads to.
    template <class Visit>
    void for_each_in_cycle(node stuck, Visit visit) {
        const std::vector<node> cycle = progress_.cycle_from(stuck);
        for (std::size_t i = 0; i < cycle.size(); ++i) {
            const auto found = by_node_.find(cycle[i]);
            if (found == by_node_.end()) continue;
            const blocked_task& each = blocked_[found->second];
            const candidate* through = nullptr;
            for (const candidate& queued : each.candidates) {
                if (queued.node == cycle[(i + 1) % cycle.size()]) through = &queued;
            }
            visit(*each.waiter, through);
        }
    }

private:
    /// The holders of a scope's slots or weight, or of a scheduler's threads.
    struct holders {
        node id;
        /// What is held by others than blocked threads.
        int128 unaccounted;
    };

    [[nodiscard]] blocked_task* find(const wait* waiter) noexcept;
    /// Null if that has not started, or its thread is not blocked.
    [[nodiscard]] blocked_task* find_borrower(const remote_loan& lent) noexcept;
    [[nodiscard]] node holders_of(const void* resource, int128 held);
    [[nodiscard]] node holders_of(const scope& where, reason why);
    obstacle add_obstacle(node queued, const claim& wanted, const loans& lent);
    [[nodiscard]] node free_worker_of(scheduler& tree);
    void add_turn_and_thread(node queued, const claim& wanted, bool needs_worker, node worker);
    void add_thread(const blocked_task& each);
    void add_holding(const blocked_task& each, const void* resource, int128 amount);
    void add_loan(const remote_loan& lent);
    void add_unblocked_work(const blocked_task& each, const wait& waiter);

    graph_lock& graph_;
    progress_graph progress_;
    std::vector<blocked_task> blocked_;
    std::unordered_map<const wait*, std::size_t> by_wait_;
    std::unordered_map<node, std::size_t> by_node_;
    std::unordered_map<const void*, holders> holders_;
    /// For each wait, blocked or suspended, with an edge to a blocked thread: how many of its tasks
    /// run on such threads. One that is settling there counts as 0.
    std::unordered_map<const wait*, std::size_t> blocked_work_;
    std::unordered_map<const gate_state*, std::size_t> blocked_settling_;
    std::size_t frames_ = 0;
};

}  // namespace taskgate::detail
