#pragma once

// Loans from tasks that wait for some work through other threads, in any gate. The work runs on the
// nearest of those threads that belongs to its scheduler, so it needs no further thread, and a
// gate's own threads run all its tasks. If each of those is busy with other work, a worker runs it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "graph_lock.hpp"

namespace taskgate::detail {

/// One look at who could lend to the work of one wait. Its members may throw `std::bad_alloc`.
class lender_search {
public:
    /// A waiter whose goal is a race, or a stream's earlier item, might meet it sooner without
    /// lending. It counts only as a `last_resort`, when nothing else can move.
    lender_search(graph_lock& graph, wait& direct, bool last_resort);
    /// Counts the other tasks that wait for this queued one too. Only it may be tried afterwards.
    void add_waiters_of(task& queued);

    /// How an attempt to start one task went.
    struct verdict {
        /// The task has started, been granted or been rejected, and some thread was woken for it.
        bool is_done = false;
        bool has_thread = false;
        /// All that could be borrowed.
        loans lent{};
    };
    enum class mode : std::uint8_t { start, start_past_capacity, only_look };
    [[nodiscard]] verdict try_start(task& work, mode how = mode::start);

    /// For work that no waiter has a thread for: it goes to the next free worker, with loans. False
    /// if those are not enough.
    [[nodiscard]] bool try_overtake(task& work, mode how);

    /// For work that lacks only a slot of the shared limit, which a waiting task in another tree of
    /// gates has. One of the work's own workers runs it. Returns whether that has been set going.
    [[nodiscard]] bool try_lend_shared_slot(task& work);

    /// Might a last resort find more lenders?
    [[nodiscard]] bool has_passed_over_a_lender() const noexcept {
        return has_passed_over_a_lender_;
    }

    /// Is the wait for a gate, one of whose tasks waits for it? Then a producer counts as one of
    /// the gate's own, and a wait for the gate to be idle is a cycle.
    [[nodiscard]] bool has_waiter_inside_gate() const noexcept;

    [[nodiscard]] std::size_t steps() const noexcept { return steps_; }

private:
    /// A task that waits for `direct`, which is the first, through the one at `next`. Its thread is
    /// blocked, though perhaps in a frame above it.
    struct link {
        wait* waiter;
        std::size_t next;
        /// The frame of that one's thread which it waits for. Null if it waits for the work itself.
        const frame* awaited;
        /// In the work's scheduler: its thread or null, and the topmost frame there that waits.
        worker* thread;
        const frame* waiting;
    };
    using planned_loans = std::vector<std::unique_ptr<remote_loan>>;

    void add(wait& waiter, std::size_t next, const frame* awaited);
    void add_waiters_of(const frame& running, std::size_t next, const frame* awaited);
    void search_from(std::size_t first);
    [[nodiscard]] bool can_run_work(const link& each) const noexcept;
    [[nodiscard]] bool try_plan_loan(const link& from, const obstacle& lacking, loans& lent,
                                     planned_loans& planned) const;
    [[nodiscard]] bool lacks_shared_slot(const task& work) const noexcept;
    /// Gives it the shared slot of the nearest waiter that can spare its own, if any can.
    void find_shared_slot(task& work);
    /// Returns what is still lacking. `runner` is the thread that would run the work, if any.
    [[nodiscard]] obstacle plan_loans(task& work, const worker* runner, mode how, loans& lent,
                                      planned_loans& planned);
    [[nodiscard]] verdict look_without_thread(task& work);
    void stall_on(const obstacle& lacking, const task& work, const loans& lent) noexcept;
    [[nodiscard]] bool try_free_for_permit(const obstacle& lacking);
    [[nodiscard]] frame* owner_below(std::size_t from, const obstacle& lacking,
                                     worker*& thread) const noexcept;

    graph_lock& graph_;
    wait& direct_;
    task_tracker& tasks_;
    const bool last_resort_;
    const std::uint64_t search_;
    std::vector<link> upstream_;
    std::size_t steps_ = 0;
    bool has_passed_over_a_lender_ = false;
};

}  // namespace taskgate::detail
