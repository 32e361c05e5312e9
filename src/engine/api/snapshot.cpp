#include "snapshot.hpp"

#include <chrono>

#include <taskgate/gate.hpp>

#include "../waits/describe.hpp"
#include "../waits/edges.hpp"
#include "../waits/graph_lock.hpp"

namespace taskgate {
namespace detail {
namespace {

rate_limit limit_of(const rate_values& rate) {
    if (!rate.is_limited()) return {};
    return {rate.starts, std::chrono::nanoseconds{rate.period}, rate.cost};
}

gate_snapshot::holder holder_of(const gate_state& gate, const holding& own,
                                const task_extras* extras) {
    return {.gate = gate_of(own.held).reporter.name(),
            .is_of_child = own.held.gate != &gate,
            .name = extras != nullptr ? extras->name : "",
            .key = key_of(own.held),
            .weight = own.held.asked.weight,
            .borrows_slot = loan_in(gate, own.borrowed).slot};
}

/// What stops `work`, or else the first in line that it is behind.
obstacle obstacle_in_line(const task_tracker& tasks, const task& work) noexcept {
    const claim wanted = tasks.queue.claim_of(work);
    if (const obstacle own = admission::obstacle_for(wanted, nullptr)) return own;
    for (key_queue* key = wanted.key; key != nullptr; key = key->parent) {
        if (key->saves_for != nullptr) return {reason::rate, key};
    }
    for (gate_node* gate = wanted.gate; gate != nullptr; gate = gate->parent) {
        const reason why = obstacle_for_first(*gate);
        if (why != reason::none) return {why, gate};
    }
    return tasks.shared && tasks.shared->in_hand() == 0 ? obstacle{reason::shared, &tasks.root}
                                                        : obstacle{};
}

std::string what_it_waits_for(graph_lock& graph, const worker& thread, const frame& own,
                              const frame* above) {
    if (above != nullptr) {
        if (above->work == nullptr) return "a callback, which its thread runs";
        return describe(above->held, above->work->extras, false) + ", which its thread runs";
    }
    if (const wait* waiter = thread.blocked) {
        const task_tracker& tasks = graph.include(*waiter).tasks;
        if (waiter->wants.is_met()) return "";
        const task* queued = nullptr;
        any_candidate(waiter->wants, [&](const task& first) { return queued = &first, true; });
        obstacle lacking;
        if (queued != nullptr) {
            const claim wanted = tasks.queue.claim_of(*queued);
            loans lent{};
            if (const worker* lender = worker::find(waiter->thread, tasks.root.tree)) {
                set_own_loans(lent, *lender, *queued, wanted);
            }
            lacking = is_linked(waiter->stalled) ? waiter->stalled.held_by
                                                 : admission::obstacle_for(wanted, &lent);
        }
        return describe(tasks, waiter->wants, queued, lacking);
    }
    return thread.polling.load(relaxed) == own.work
               ? "a future with timed waits, which lend nothing and run no work"
               : "";
}

void add_holders(graph_lock& graph, const gate_state& gate, gate_snapshot& into) {
    const task_tracker& tasks = graph.state_of(gate.tree).tasks;
    for (const worker& thread : tasks.workers) {
        const frame* above = nullptr;
        for (const frame* own = thread.top; own != nullptr; above = own, own = own->outer) {
            if (own->work == nullptr || !own->held.gate->is_within(gate)) continue;
            const task_extras* extras = own->work->extras;
            gate_snapshot::holder& added = into.holders.emplace_back(holder_of(gate, *own, extras));
            added.thread = thread.thread;
            added.was_asked_to_stop =
                own->work->rejected != rejection::none ||
                (own->work->traits.takes_stop && extras->stop.stop_requested());
            added.waits_for = what_it_waits_for(graph, thread, *own, above);
        }
    }
    for (const permit_state& permit : tasks.permits) {
        if (!permit.held.gate->is_within(gate)) continue;
        gate_snapshot::holder& added =
            into.holders.emplace_back(holder_of(gate, permit, permit.extras));
        added.is_permit = true;
        added.thread = permit.asked_by;
    }
}

std::size_t& count_for(gate_snapshot::pending_counts& counts, const obstacle& lacking,
                       const gate_state& gate) noexcept {
    if (lacking && lacking.where->depth < gate.depth) return counts.parent;
    switch (lacking.why) {
        case reason::slot:
            return counts.slot;
        case reason::key:
            return counts.key;
        case reason::weight:
            return counts.weight;
        case reason::rate:
            return counts.rate;
        case reason::throttle:
            return counts.throttle;
        case reason::retry:
            return counts.retry;
        case reason::pause:
            return counts.pause;
        case reason::shared:
            return counts.shared_limit;
        case reason::none:
            break;
    }
    return counts.thread;
}

}  // namespace

gate_snapshot take_snapshot(gate_state& gate) {
    require_this_process(gate);
    const gate_reference alive{gate};
    gate_snapshot taken{.name = gate.reporter.name()};
    scheduler_lock{gate.tree}.empty_inbox();

    graph_lock graph;
    const task_tracker& tasks = graph.state_of(gate.tree).tasks;
    taken.concurrency = gate.own.concurrency;
    taken.max_pending =
        gate.places.is_bounded() ? static_cast<std::size_t>(gate.places.size()) : bound::none;
    taken.capacity = gate.own.capacity;
    taken.per_key = gate.per_key.concurrency;
    taken.per_key_pending = gate.per_key_pending.load(relaxed);
    taken.per_key_rate = limit_of(gate.per_key.rate);
    taken.rate = limit_of(gate.own.rate);
    taken.paused = gate.is_paused;
    taken.closed = gate.is_closed.load(relaxed);
    add_holders(graph, gate, taken);
    taken.pending.retry = taken.own_pending.retry = gate.in_backoff;
    for (const list_hook<gate_node>& child : gate.children) {
        taken.own_pending.retry -= child.owner.in_backoff;
    }
    admission::for_each_queued(gate, [&](const task& work) {
        const obstacle lacking = obstacle_in_line(tasks, work);
        if (tasks.queue.claim_of(work).gate == &gate) ++count_for(taken.own_pending, lacking, gate);
        return ++count_for(taken.pending, lacking, gate), true;
    });
    return taken;
}

}  // namespace detail

gate_snapshot gate::snapshot() const { return detail::take_snapshot(*state_); }

}  // namespace taskgate
