// A worker's loop. In one critical section it ends a task and starts the next, or else leaves.

#include <utility>

#include "attempt.hpp"
#include "dispatch.hpp"
#include "settlement.hpp"

namespace taskgate::detail {
namespace {

/// An arena's worker is borrowed, and goes back every few milliseconds.
bool is_due_back(const worker& me) noexcept {
    return me.borrowed_at != never && coarse_now() != me.borrowed_at;
}

/// It holds nothing but a slot, and its result can be handed over on the way to the next task.
bool is_plain(task& work) noexcept {
    return work.extras == nullptr && !work.traits.is_permit && task_tracker::finishes_quietly(work);
}

/// The one place that decides whether the fast path applies: may a plain task that ends pass its
/// slot to the next in order, with nothing else to follow?
bool may_pass_slot(const scheduler_lock& lock) noexcept {
    if (!lock->is_fast_path_on) {
        lock->is_fast_path_on = lock->tasks.queue.counts_only_slots() &&
                                has_nothing_to_dispatch(lock) && lock->pacing.is_steady();
    }
    return lock->is_fast_path_on && !lock.tree.may_reorder.load(relaxed) &&
           !lock->pacing.is_sample_next();
}

void note_start(const scheduler_lock& lock, worker& me) noexcept {
    if (lock->pacing.started(me.last_start)) lock->pacing.sample(now());
}

/// Runs plain tasks in the slot and frame of the one that has just succeeded, until one fails and
/// sets `end`.
TASKGATE_FLATTEN TASKGATE_NOINLINE void run_successors(scheduler_lock& lock, worker& me,
                                                       attempt_result& end) noexcept {
    frame& current = *me.top;
    task_tracker& tasks = lock->tasks;
    while (end.result == outcome::succeeded && may_pass_slot(lock) && !current.is_altered &&
           !is_due_back(me)) {
        task* next = tasks.root.in_order.front();
        if (next == nullptr || !is_plain(*next) || group_of(*next) != current.group) break;
        tasks.pass_slot(current, *next);
        note_start(lock, me);
        tasks.deferred.wake_ups.empty() ? lock.unlock_without_dispatch() : lock.unlock();

        // A submitter's tasks lie in address order, and one with a future spans three cache lines.
        for (const std::ptrdiff_t offset : {1536, 1600, 1664}) platform::prefetch(next, offset);
        attempt(lock.tree, *next, nullptr, end);
        lock.lock();
    }
}

/// Starts the next task in `current`. False if none may start.
bool try_start_next(const scheduler_lock& lock, worker& me, frame& current) noexcept {
    task_tracker& tasks = lock->tasks;
    task* work = next_task(lock);
    if (work == nullptr && lock.empty_inbox()) work = next_task(lock);
    if (work == nullptr || !tasks.take_shared_slot(*work, current)) return false;
    platform::prefetch(work, 512);
    tasks.start(*work, me, current);
    note_start(lock, me);
    if (lock->pacing.is_elastic()) tasks.workers.push_front(me);  // the check asks the latest
    return true;
}

void run_started(scheduler_lock& lock, worker& me) noexcept {
    task& work = *me.top->work;
    lock->is_fast_path_on = false;
    has_nothing_to_dispatch(lock) ? lock.unlock_without_dispatch() : lock.unlock();
    attempt_result end;
    attempt(lock.tree, work, work.extras, end);
    lock.lock();
    if (is_plain(work)) run_successors(lock, me, end);
    finish_task(lock, me, std::move(end));
}

/// Unlocks and spins briefly for new tasks, which keeps the inbox open for a steady submitter and
/// for the next round trip. Returns false at once if another worker is already searching, or no
/// slot is free, or no gate is left to submit to.
TASKGATE_NOINLINE bool search_briefly(scheduler_lock& lock) noexcept {
    worker_pacing& pacing = lock->pacing;
    const gate_state& root = lock.tree.root;
    if (pacing.searching() > 0 || !root.has_free_slot() || root.is_paused || lock->handles == 0) {
        return false;
    }
    nanoseconds idled = 0;
    pacing.begins_search();
    lock.unlocked([&] {
        const nanoseconds began = now();
        const thread_cache& cache = lock.tree.threads.cache();
        spin_until([&] { return !lock.tree.inbox.is_quiet() || cache.has_backlog(); },
                   thread_cache::search_time());
        idled = now() - began;
    });
    pacing.ends_search();
    pacing.idled(idled);
    return true;
}

TASKGATE_FLATTEN void run_tasks(scheduler_lock& lock, worker& me) noexcept {
    for (bool may_stay = true, may_search = true;;) {
        if (frame current; may_stay && try_start_next(lock, me, current)) {
            run_started(lock, me);
            may_stay = !lock->pacing.is_surplus(me.last_start) &&
                       !(me.borrowed_at != never ? is_due_back(me) : platform::thread_must_end());
            may_search = true;
        } else if (lock->tasks.deferred.undelivered != nullptr) {
            deliver_last_result(lock, me);
        } else if (!may_stay || !std::exchange(may_search, false) || !search_briefly(lock)) {
            return;
        }
    }
}

}  // namespace

void run_worker(scheduler& tree) noexcept {
    const bool is_cached = tree.threads.workers_are_cached();
    if (is_cached) tree.threads.enter_gate();
    worker me{tree};
    if (tree.threads.uses_arena()) me.borrowed_at = coarse_now();
    worker* const outer = std::exchange(running_worker(), &me);

    scheduler_lock lock{tree};
    worker_pacing& pacing = lock->pacing;
    pacing.ends_search();
    lock->tasks.workers.push_front(me);
    run_tasks(lock, me);
    unlink(me);
    running_worker() = outer;

    if (is_cached) {
        // While it still counts, so that `~gate` leaves no thread that could take a signal.
        pacing.begins_search();
        lock.unlocked(thread_source::leave_gate);
        pacing.ends_search();
    }
    pacing.left();
    if (pacing.workers() == 0) pacing.stop_clock(now());
}

}  // namespace taskgate::detail
