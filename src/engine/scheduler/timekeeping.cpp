#include "timekeeping.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace taskgate::detail {
namespace {

// An arena's workers may be busy with other work for any time, so a task waits this long for one.
constexpr nanoseconds arena_pick_up_time = 10 * millisecond;
// The timer serves every gate, so it leaves a scheduler with more deadlines than this to a thread.
constexpr std::size_t most_for_the_timer = 1024;
// Keys whose rates and throttles have passed are freed this late, if nothing waits for them.
constexpr nanoseconds key_cleanup_delay = 100 * millisecond;
// A worker does not tell when it leaves a slow hook, so a gate that those clog looks this often.
constexpr nanoseconds hook_check_period = 4 * check_period;
// Long enough that a busy gate's changes share one review, and that a shared limit has answered.
constexpr nanoseconds review_delay = 10 * millisecond;

bool is_thread_coming(const scheduler_lock& lock, const task& work) noexcept {
    const task_tracker& tasks = lock->tasks;
    const thread_source& threads = lock.tree.threads;
    if (lock->pacing.reach() == 0 || (tasks.shared && tasks.shared->in_hand() == 0)) return false;
    return threads.uses_arena() ? tasks.now - start_by(work) < arena_pick_up_time
                                : !threads.cache().is_short_of_threads();
}

/// At a limit of 1 the queue stands still while a future is made ready. Its waiter may be back with
/// the next task before that ends.
bool waits_only_for_a_result(const admission& queue, const task& work) noexcept {
    const claim wanted = queue.claim_of(work);
    const gate_node* held = wanted.gate;
    while (held != nullptr && held->queue_holds == 0) held = held->parent;
    return held != nullptr && first_in_line(*held) == &work && !queue.obstacle_for(wanted, nullptr);
}

std::size_t count_slow_hooks(const scheduler_lock& lock) noexcept {
    std::size_t count = 0;
    for (worker& each : lock->tasks.workers) {
        const std::uint32_t steps = each.hook_steps.load(relaxed);
        if (std::exchange(each.hook_steps_at_check, steps) == steps && steps % 2 == 1) ++count;
    }
    return count;
}

void check_pacing(scheduler_lock& lock) noexcept {
    worker_pacing& pacing = lock->pacing;
    pacing.check(now());
    if (pacing.is_at_ceiling() || pacing.is_clogged_by_hooks()) {
        pacing.set_slow_hooks(count_slow_hooks(lock));
    }
    if (pacing.is_at_ceiling()) {
        std::array<platform::thread_id, 16> latest{};
        std::size_t asked = 0;
        for (const worker& each : lock->tasks.workers) {
            if (asked == std::min(latest.size(), 2 * pacing.limits().cpus)) break;
            latest[asked++] = each.thread;
        }
        std::ptrdiff_t runnable = 0;
        lock.unlocked([&] {
            runnable =
                std::ranges::count_if(std::span{latest.data(), asked}, platform::is_runnable);
        });
        // Workers that are only on their way could not be asked.
        if (pacing.searching() == 0) pacing.adapt(asked, static_cast<std::size_t>(runnable), now());
    }
    lock->check_at = pacing.is_clogged_by_hooks() ? now() + hook_check_period : never;
}

void request_late_review(const scheduler_lock& lock) noexcept {
    task_tracker& tasks = lock->tasks;
    lock->review_at = never;
    tasks.is_starved_of_shared_slots = tasks.lacks_shared_slots_for_waiters();
    if (tasks.blocked_threads > 0 || tasks.is_starved_of_shared_slots) tasks.request_review();
}

void answer_alarm(scheduler_lock& lock) noexcept {
    scheduler& tree = lock.tree;
    tree.alarm_at.store(never, relaxed);
    // Even if it looks empty: the exchange publishes `alarm_at`.
    if (tree.has_deadlines.load(relaxed)) lock.enqueue_all(tree.inbox.take());
    pass_time(lock);
    if (lock->check_at <= lock->tasks.now) check_pacing(lock);
    if (lock->review_at <= lock->tasks.now) request_late_review(lock);
    ring_by(lock, std::min(lock->check_at, lock->review_at));
}

/// Leaves `time` as it is if it is set, or if the system refuses the timer.
void schedule(const scheduler_lock& lock, nanoseconds& time, nanoseconds delay) noexcept {
    if (time != never) return;
    const nanoseconds due = now() + delay;
    ring_by(lock, due);
    if (lock.tree.alarm_at.load(relaxed) <= due) time = due;
}

bool may_take_long(const scheduler_lock& lock) noexcept {
    const task_tracker& tasks = lock->tasks;
    const bool may_have_many_in_inbox = lock.tree.has_deadlines.load(relaxed) &&
                                        lock.tree.inbox.is_open() && !lock.tree.inbox.is_quiet();
    return may_have_many_in_inbox ||
           tasks.deadlines.size() + tasks.queue.timed_keys() > most_for_the_timer;
}

}  // namespace

void ring_alarm(scheduler& tree) noexcept {
    if (!scheduler_lock::mutex_of(tree).try_lock_spinning()) {
        timer::set(tree.alarm, now() + check_period / 8);
        return;
    }
    scheduler_lock lock{tree, std::adopt_lock};
    lock.is_service_thread = true;
    if (lock->has_timekeeper || (lock->handles == 0 && !lock->is_busy)) {
        return lock.unlock_without_dispatch();
    }
    if (!may_take_long(lock) || !tree.threads.try_hold()) return answer_alarm(lock);

    lock->has_timekeeper = true;
    if (!std::exchange(lock->is_busy, true)) retain(tree.root);
    lock.unlock_without_dispatch();
    tree.threads.cache().launch(tree.timekeeper_job, 1);
}

void run_timekeeper(scheduler& tree) noexcept {
    scheduler_lock lock{tree};
    answer_alarm(lock);
    lock->has_timekeeper = false;
    // An alarm that rang meanwhile was left to this thread.
    if (const nanoseconds due = tree.alarm_at.load(relaxed); due != never)
        timer::set(tree.alarm, due);
}

void pass_time(const scheduler_lock& lock) noexcept {
    task_tracker& tasks = lock->tasks;
    tasks.now = now();
    if (lock.tree.alarm_at.load(relaxed) <= tasks.now) lock.empty_inbox();
    if (tasks.queue.next_change() <= tasks.now) {
        tasks.queue.advance(tasks.now);
        tasks.has_changed = true;
    }
    for (std::size_t done = 1; task* work = tasks.deadlines.take_overdue(tasks.now); ++done) {
        if (is_time_to_yield(done)) yield();
        if (work->state == task_state::queued) {
            expire(lock, *work, tasks.deferred.callbacks);
        } else if (work->state == task_state::running) {
            task_tracker::ask_to_stop(*work, tasks.deferred.urgent_callbacks);
        } else {
            tasks.end_backoff(*work);
        }
    }
}

void expire(const scheduler_lock& lock, task& work, list<task>& callbacks) noexcept {
    task_tracker& tasks = lock->tasks;
    const bool lacks_only_a_thread =
        tasks.queue.is_about_to_start(work) && is_thread_coming(lock, work);
    if ((lacks_only_a_thread || waits_only_for_a_result(tasks.queue, work)) &&
        lock.tree.threads.try_hold()) {
        lock->pacing.raise_ceiling();
        tasks.set_deadline(*work.extras, tasks.now + check_period);
    } else {
        tasks.reject(work, rejection::expired, callbacks);
    }
}

void ring_by(const scheduler_lock& lock, nanoseconds time) noexcept {
    scheduler& tree = lock.tree;
    if (time >= tree.alarm_at.load(relaxed)) return;
    parker::address parked = nullptr;
    if (timer::start_and_set(tree.alarm, time, parked)) tree.alarm_at.store(time, relaxed);
    lock->tasks.deferred.wake_ups.add(parked);
}

void set_alarm(const scheduler_lock& lock) noexcept {
    const task_tracker& tasks = lock->tasks;
    const gate_state& root = tasks.root;
    ring_by(lock, tasks.deadlines.next());
    const nanoseconds change = tasks.queue.next_change();
    if (change == never) return;
    // Otherwise a task starts or ends first, and its worker catches up.
    const bool is_awaited =
        root.queued > 0 &&
        (!tasks.task_waits.empty() || (root.has_free_slot() && tasks.queue.next() == nullptr));
    if (is_awaited) {
        ring_by(lock, change);
    } else if (tasks.queue.timed_keys() > 0) {
        ring_by(lock, later(change, key_cleanup_delay));
    }
}

void rest_alarm(const scheduler_lock& lock) noexcept {
    scheduler& tree = lock.tree;
    task_tracker& tasks = lock->tasks;
    const gate_state& root = tree.root;
    lock->check_at = lock->review_at = never;
    if (tree.alarm_at.load(relaxed) != never && tasks.queue.timed_keys() == 0) {
        tree.alarm_at.store(never, relaxed);
        timer::cancel(tree.alarm);
    }
    tasks.keeps_time = root.needs_clock() || tasks.queue.next_change() != never;
}

void schedule_check(const scheduler_lock& lock) noexcept {
    schedule(lock, lock->check_at, check_period);
}

void schedule_review(const scheduler_lock& lock) noexcept {
    schedule(lock, lock->review_at, review_delay);
}

}  // namespace taskgate::detail
