// Making and ending a gate.

#include "lifetime.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include <taskgate/gate.hpp>

#include "../scheduler/dispatch.hpp"
#include "../scheduler/fork.hpp"
#include "../scheduler/shared_limit_client.hpp"
#include "../waits/wait_graph.hpp"
#include "../waits/waiting.hpp"
#include "permits.hpp"
#include "snapshot.hpp"
#include "validate.hpp"

namespace taskgate {
namespace detail {
namespace {

std::unique_ptr<scheduler> open_root(gate_options& options, bool keeps_timer) {
    platform::pin_library();
    wait_graph::handle_forks();
    auto tree = std::make_unique<scheduler>(options, keeps_timer);
    if (options.threads) {
        const std::uint64_t count =
            std::min(options.concurrency.value(), tree->threads.most().value_or(bound::none));
        // A copy, since the threads may outlast the gate.
        tree->threads.start_own(
            std::move(*options.threads), count,
            [tell = tree->root.reporter](const std::exception_ptr& error) { tell.report(error); });
        configure_workers(scheduler_lock{*tree});  // own threads have no spares
    }
    if (options.shared) {
        attach_shared_limit(*tree, std::move(options.shared));
    } else if (!options.arena) {
        remember_at_forks(*tree);
    }
    return tree;
}

gate_state& open_child(gate_state& parent, gate_options& options) {
    require(parent.depth + 1U < most_levels, "parent", "not make gates nest more than 16 deep");
    require_this_process(parent);
    auto* child = new gate_state{parent.tree, &parent, options};
    retain(parent);
    const scheduler_lock lock{parent.tree};
    ++lock->handles;
    lock->tasks.queue.attach(*child);
    lock.keep_time();
    lock.tree.may_reorder.store(true, relaxed);
    count_child_slots(lock, *child, 1);
    return *child;
}

void wake_producers_within(task_tracker& tasks, gate_state& gate) noexcept {
    tasks.wake_all(gate.blocked_producers);
    for (const list_hook<gate_node>& child : gate.children) {
        wake_producers_within(tasks, static_cast<gate_state&>(child.owner));
    }
}

void give_up_handle(const scheduler_lock& lock, gate_state& gate) noexcept {
    --lock->handles;
    gate.is_abandoned = true;
    gate.is_paused = false;
    lock->tasks.queue.gate_changed(gate);
    lock.empty_inbox();
}

/// Drops the handle's reference without waiting. Its tasks still run.
void leave_running(scheduler_lock& lock, gate_state& gate) noexcept {
    scheduler& tree = gate.tree;
    if (gate.parent != nullptr) {
        // A task in the inbox would not count, so its own tasks must submit under the lock.
        if (!std::exchange(gate.closes_inbox, true)) lock.close_inbox();
        gate.owns_itself = true;
        lock->tasks.note_change(gate);
        return lock.unlock();
    }
    if (!lock->tasks.shared || !tree.threads.try_hold()) {
        lock.unlock();
        return release_gate(gate);
    }
    // Ending a link may wait for the network, so a callback thread gets the last reference.
    ++lock->callbacks.count, ++lock->callbacks.coming;
    if (std::exchange(lock->is_busy, true)) gate.references.fetch_sub(1, release);
    lock.unlock();
    tree.threads.cache().launch(tree.callback_job, 1);
}

/// For the last gate of a tree. No thread may be left that could take a signal.
void wait_for_threads(scheduler_lock& lock) noexcept {
    scheduler& tree = lock.tree;
    worker_pacing& pacing = lock->pacing;
    for (std::size_t unneeded = tree.threads.withdraw_workers(); unneeded > 0; --unneeded) {
        pacing.ends_search();
        pacing.left();
    }
    if (tree.threads.uses_arena()) return;
    const goal wants{.what = goal::kind::threads_gone, .gate = tree.root};
    while (pacing.workers() > 0 || lock->callbacks.count > 0)
        static_cast<void>(wait_once(lock, wants));
}

/// A child has drained before its root has handed over the last result, so this waits for that.
/// False if the tree still has tasks, of gates that did not wait for them.
bool finish_draining(scheduler_lock& lock) noexcept {
    gate_state& root = lock.tree.root;
    if (root.pending() == root.permit_requests && root.running() == root.permits_held) {
        static_cast<void>(wait_until_met(lock, {.what = goal::kind::drained, .gate = root}));
    }
    return root.has_drained();
}

void tell_closed(gate_state& gate) noexcept {
    if (gate.observed) gate.reporter.closed(*gate.observed);
}

void drain_and_close(gate_state& gate) noexcept {
    if (is_inherited(gate)) return;
    if (is_called_from_inside(gate)) return abandon_gate(&gate);

    scheduler& tree = gate.tree;
    scheduler_lock lock{tree};
    give_up_handle(lock, gate);
    const auto reject_requests = [&](bool of_own_tasks_too) {
        reject_permit_requests(
            lock, gate, rejection::cancelled,
            [&](const permit_request& request, const gate_state& its_gate) {
                return &its_gate == &gate &&
                       (of_own_tasks_too || request.outside_from_depth <= gate.depth);
            });
    };
    reject_requests(false);  // the caller might be granted one, and so keep the tasks from starting
    const wait_result result = wait_until_met(lock, {.what = goal::kind::drained, .gate = gate});
    if (gate.observed) lock.unlocked([&] { tell_closed(gate); });
    if (result.deadlock_error) return leave_running(lock, gate);
    reject_requests(true);

    // Workers and permits may keep the gate a little longer, but nothing of the user's.
    const bool is_last = lock->handles == 0 && worker::in(tree) == nullptr && finish_draining(lock);
    if (is_last) {
        mark_closed(lock, tree.root);
        wait_for_threads(lock);
    }
    const reporter ends_here = gate.reporter.take_user_parts();
    const bool ends_link = is_last && tree.root.permits_held == 0;
    const std::shared_ptr<shared_limit> limit = ends_link ? std::move(lock->shared) : nullptr;
    std::unique_ptr<shared_limit::link> link = ends_link ? std::move(lock->tasks.shared) : nullptr;
    lock.unlock();
    link.reset();
    if (is_last && tree.threads.own() != nullptr) tree.threads.own()->stop(true);
    release_gate(gate);
}

}  // namespace

gate_state* open_gate(gate_options&& options) {
    validate(options);
    gate_state* parent = options.parent != nullptr ? options.parent->state_ : nullptr;
    require(options.parent == nullptr || parent != nullptr, "parent",
            "be a gate that has been made already, so that parents form no cycle");
    const std::shared_ptr<gate_probe> probe =
        options.observer ? std::make_shared<gate_probe>() : nullptr;
    gate_state& gate =
        parent != nullptr ? open_child(*parent, options) : open_root(options, true).release()->root;
    if (probe) {
        probe->gate = &gate;
        gate.observed = probe;
        gate.reporter.opened(*probe);
    }
    return &gate;
}

gate_state& open_lasting_gate() {
    gate_options defaults;
    return open_root(defaults, false).release()->root;
}

void abandon_gate(gate_state* gate) noexcept {
    if (is_inherited(*gate)) return;
    tell_closed(*gate);
    scheduler_lock lock{gate->tree};
    give_up_handle(lock, *gate);
    leave_running(lock, *gate);
}

void mark_closed(const scheduler_lock& lock, gate_state& gate) noexcept {
    gate.is_closed.store(true, relaxed);
    gate.checks_submitters.store(true, relaxed);
    // A submitter that has missed those comes to the lock, where it looks again.
    if (!std::exchange(gate.closes_inbox, true)) lock.close_inbox();
    wake_producers_within(lock->tasks, gate);
    gate.for_each_level([&](gate_state& each) { lock->tasks.wake_all(each.blocked_producers); });
}

}  // namespace detail

gate::gate(bound concurrency) : gate{gate_options{.concurrency = concurrency}} {}

// Not in the initialiser list, so that a gate which names itself as its parent finds null.
gate::gate(gate_options options) { state_ = detail::open_gate(std::move(options)); }

gate::~gate() { detail::drain_and_close(*state_); }

}  // namespace taskgate
