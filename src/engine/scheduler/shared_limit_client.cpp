#include "shared_limit_client.hpp"

#include <algorithm>
#include <utility>

#include "timekeeping.hpp"

namespace taskgate::detail {
namespace {

class scheduler_listener final : public shared_limit::listener {
public:
    explicit scheduler_listener(scheduler& tree) noexcept : tree_{tree} {}

    void slots_arrived() noexcept override {
        if_attached([](const scheduler_lock& lock) {
            lock->tasks.awaits_shared_rate = false;
            lock->tasks.queue.note_change(lock.tree.root);
        });
    }

    void slot_lost(shared_limit::token slot) noexcept override {
        if_attached([slot](const scheduler_lock& lock) {
            task_tracker& tasks = lock->tasks;
            tasks.for_each_running([&](const worker& /*thread*/, const frame& running) {
                if (running.shared_slot != slot) return;
                task_tracker::ask_to_stop(*running.work, tasks.deferred.urgent_callbacks);
            });
        });
    }

    void report(std::exception_ptr error) noexcept override {
        if_attached([&](const scheduler_lock& lock) {
            if (lock->handles == 0 && !lock->is_busy) return;  // it may be on its way out
            std::vector<std::exception_ptr>& reports = lock->tasks.deferred.reports;
            try {
                lock.tree.threads.hold();
                reports.push_back(std::move(error));
                if (reports.size() == 1) ++lock.tree.root.settling;
            } catch (...) {  // Ignored: waiting tasks still learn the cause, from `fail_waiting`
            }
        });
    }

    void fail_waiting(std::exception_ptr error) noexcept override {
        if_attached([&](const scheduler_lock& lock) {
            task_tracker& tasks = lock->tasks;
            std::swap(lock->outage, error);
            admission::for_each_queued(tasks.root, [&](task& work) {
                return tasks.reject(work, rejection::unreachable, tasks.deferred.callbacks), true;
            });
        });
    }

private:
    template <class Action>
    void if_attached(Action action) noexcept {
        scheduler_lock lock{tree_};
        lock.is_service_thread = true;
        if (lock->shared) action(lock);
    }

    scheduler& tree_;
};

}  // namespace

void attach_shared_limit(scheduler& tree, std::shared_ptr<shared_limit> limit) {
    tree.listener = std::make_shared<scheduler_listener>(tree);
    {
        const scheduler_lock lock{tree};
        lock->shared = limit;
        lock.close_inbox();  // the limit must hear of each task at once
    }
    std::unique_ptr<shared_limit::link> link = limit->attach(*tree.listener);
    const std::lock_guard lock{scheduler_lock::mutex_of(tree)};
    scheduler_lock::state_of(tree).tasks.shared = std::move(link);
}

void ask_for_shared_slots(const scheduler_lock& lock) noexcept {
    task_tracker& tasks = lock->tasks;
    gate_state& root = tasks.root;
    // A hold lasts a moment, and may be that of a waiter that has woken to take this slot.
    if (root.queue_holds > 0 && tasks.shared->in_hand() > 0) return;
    // A permit needs no worker.
    const std::uint64_t startable = tasks.queue.startable();
    std::uint64_t slots =
        std::min(startable, std::min(startable, lock->pacing.reach()) + root.permit_requests);
    std::uint64_t next_cost = slots > 0 ? demand_of(*tasks.queue.next()).cost : 0;
    for (const list_node& each : root.stalled_by(reason::shared)) {
        const auto& stalled = static_cast<const stall&>(each);
        if (slots > 0 || stalled.held_by.why != reason::shared || stalled.lent.shared_slot)
            continue;
        slots = 1;
        next_cost = stalled.asked.cost;
    }
    if (tasks.lacks_shared_slots_for_waiters()) {
        // A task of another gate may have a slot to lend.
        if (tasks.has_changed) tasks.request_review();
        if (!tasks.is_starved_of_shared_slots) schedule_review(lock);
    }
    const int128 others =
        slots > 1 ? (slots - 1) * (root.queued + root.queued_extra_cost) / root.queued : 0;
    tasks.shared->expect_cost(
        next_cost, static_cast<std::uint64_t>(std::min<int128>(next_cost + others, bound::none)));
    tasks.shared->want(slots);
}

}  // namespace taskgate::detail
