#include "fork.hpp"

#include <mutex>

#include "../../runtime/blocks.hpp"
#include "attempt.hpp"
#include "scheduler_lock.hpp"

namespace taskgate::detail {
namespace {

struct remembered_schedulers {
    mutex guard;
    list<scheduler> all;
};

// It has no destructor to run, so it serves static gates in any order of destruction.
constinit remembered_schedulers at_forks;

/// A worker may still be leaving, or have just made its last future ready.
bool can_start_afresh(scheduler& tree, const scheduler_state& state) noexcept {
    const task_tracker& tasks = state.tasks;
    const auto settles_a_member = [](const worker& each) {
        return each.has_frame([](const frame& own) { return own.group != nullptr; });
    };
    for (const worker& each : tasks.workers) {
        if (settles_a_member(each)) return false;
    }
    return tree.root.pending() == 0 && tree.root.running() == 0 && tasks.rejected_count == 0 &&
           tasks.deferred.empty() && tasks.task_waits.empty() &&
           (!tree.inbox.is_open() || tree.inbox.is_quiet()) && worker::in(tree) == nullptr;
}

void start_afresh(gate_state& gate) noexcept {
    gate.process = platform::fork_count;
    gate.settling = gate.queue_holds = 0;
    gate.idle_waits.forget_all();
    gate.blocked_producers.forget_all();
    gate.places.give_back_all();
    for (const list_hook<gate_node>& child : gate.children) {
        start_afresh(static_cast<gate_state&>(child.owner));
    }
}

void start_afresh(scheduler& tree, scheduler_state& state) noexcept {
    start_afresh(tree.root);
    static_cast<void>(tree.inbox.close());
    tree.alarm.forget_timer();
    tree.alarm_at.store(never, relaxed);
    state.is_fast_path_on = state.has_timekeeper = false;
    state.check_at = state.review_at = never;
    state.pacing.forget_workers();
    state.callbacks = {};
    state.tasks.workers.forget_all();
    state.tasks.blocked_threads = 0;
}

}  // namespace

void remember_at_forks(scheduler& tree) noexcept {
    const std::lock_guard lock{at_forks.guard};
    at_forks.all.push_back(tree);
}

void forget_at_forks(scheduler& tree) noexcept {
    const std::lock_guard lock{at_forks.guard};
    unlink(tree);
}

void lock_all_before_fork() noexcept {
    at_forks.guard.lock();
    for (scheduler& each : at_forks.all) scheduler_lock::mutex_of(each).lock();
    for (scheduler& each : at_forks.all) each.threads.before_fork();
    thread_cache::before_fork();
    lock_blocks_before_fork();
}

void unlock_all_after_fork(bool is_child) noexcept {
    if (is_child) timer::start_over();
    unlock_blocks_after_fork(is_child);
    thread_cache::after_fork(is_child);
    for (scheduler& each : at_forks.all) {
        scheduler_state& state = scheduler_lock::state_of(each);
        if (is_child && !can_start_afresh(each, state)) {
            unlink(each);  // it stays locked, since nothing will use it
            continue;
        }
        if (is_child) start_afresh(each, state);
        each.threads.after_fork(is_child);
        scheduler_lock::mutex_of(each).unlock_after_fork(is_child);
    }
    // A task that forks is no task in the child.
    if (is_child) worker::innermost() = running_worker() = nullptr;
    at_forks.guard.unlock_after_fork(is_child);
}

}  // namespace taskgate::detail
