#include "staffing.hpp"

#include <algorithm>

#include "timekeeping.hpp"

namespace taskgate::detail {
namespace {

constexpr std::uint64_t default_max_threads = 1024;

void summon_workers(const scheduler_lock& lock, std::size_t count,
                    std::size_t& to_launch) noexcept {
    for (; count > 0; --count) {
        if (!lock.tree.threads.uses_arena()) {
            ++to_launch;
        } else if (!lock.tree.threads.try_enqueue_in_arena()) {
            return;  // out of memory: the check tries again
        }
        lock->pacing.summoned();
    }
}

}  // namespace

bool staff(const scheduler_lock& lock, std::size_t& to_launch) noexcept {
    if (is_staffed(lock)) return true;
    const task_tracker& tasks = lock->tasks;
    const worker_pacing& pacing = lock->pacing;

    std::uint64_t startable = tasks.queue.startable();
    if (tasks.shared) {
        const std::size_t lent =
            has_lent_slot(tasks.queue.next()) && !tasks.awaits_shared_rate ? 1 : 0;
        startable = std::min<std::uint64_t>(startable, tasks.shared->in_hand() + lent);
    }
    if (startable > pacing.searching())
        summon_workers(lock, pacing.shortfall(startable), to_launch);
    if (pacing.searching() > 0) {
        // A worker that is still waking would be slow to notice a task that needs another worker,
        // or the timer. Meanwhile its submitter has time to wake those.
        const bool has_spare_slot = tasks.root.running() + startable < tasks.root.own.concurrency;
        if (startable < pacing.searching() || !has_spare_slot) return true;
        if (!pacing.holds_back()) return pacing.shortfall(startable + 1) == 0;
        if (startable == pacing.searching()) return false;
        return schedule_check(lock), true;
    }

    if (startable > 0 || (pacing.holds_back() && tasks.root.queued > 0)) schedule_check(lock);
    // The system has refused the timer, so nobody would notice a task that blocks.
    if (startable > 0 && lock->check_at == never && pacing.has_short_tasks()) {
        lock->pacing.forget_pace();
        return staff(lock, to_launch);
    }
    return is_staffed(lock);
}

bool summon_callback_thread(const scheduler_lock& lock) noexcept {
    callback_threads& threads = lock->callbacks;
    const bool is_urgent = !lock->tasks.deferred.urgent_callbacks.empty();
    if (threads.coming > 0 || threads.count >= (is_urgent ? 2 : 1) * spare_threads) return false;
    if (!lock.tree.threads.try_hold()) return false;
    if (threads.count > 0) {
        if (threads.overdue_at == never) threads.overdue_at = now() + check_period;
        if (now() < threads.overdue_at) return ring_by(lock, threads.overdue_at), false;
    }
    threads.overdue_at = never;
    ++threads.count, ++threads.coming;
    return true;
}

void configure_workers(const scheduler_lock& lock) noexcept {
    const thread_source& threads = lock.tree.threads;
    const std::uint64_t slots = lock.tree.root.highest_concurrency();
    const std::size_t cpus = threads.cache().cpus();
    const auto plus = [](std::uint64_t count, int128 more) {
        return static_cast<std::uint64_t>(std::min<int128>(count + more, bound::none));
    };

    worker_pacing::bounds bounds{.cpus = cpus};
    if (slots == bound::none && threads.workers_are_cached()) {
        bounds.most = threads.most().value_or(plus(default_max_threads, lock->child_slots));
        bounds.assured = std::min(plus(cpus, lock->child_slots), bounds.most);
    } else {
        bounds.assured = bounds.most = std::min(threads.most().value_or(bound::none),
                                                plus(slots, threads.has_own() ? 0 : spare_threads));
    }
    lock->pacing.configure(bounds);
}

void count_child_slots(const scheduler_lock& lock, const gate_state& gate, int change) noexcept {
    if (gate.parent != nullptr && gate.highest_concurrency() != bound::none) {
        lock->child_slots += change * int128{gate.highest_concurrency()};
    }
    configure_workers(lock);
}

}  // namespace taskgate::detail
