#include "review.hpp"

#include <algorithm>
#include <new>
#include <unordered_map>
#include <vector>

#include <taskgate/errors.hpp>
#include <taskgate/printable.hpp>

#include "dependencies.hpp"
#include "describe.hpp"
#include "edges.hpp"
#include "remote_loans.hpp"

namespace taskgate::detail {
namespace {

using mode = lender_search::mode;

/// Counts every task that waits for `work`, which is all that may be tried with it.
lender_search widest_search(graph_lock& graph, wait& waiter, task& work) {
    lender_search search{graph, waiter, true};
    search.add_waiters_of(work);
    return search;
}

/// Does more than one task wait for `work`, by its future, its group or its gates?
bool is_shared(const task_tracker& tasks, task& work) noexcept {
    std::size_t count = 0;
    const auto add = [&](const list<wait>& waits) {
        for (const wait& each : waits) {
            if (each.thread != nullptr && ++count > 1) break;
        }
    };
    const list_node* ring =
        work.traits.has_future ? static_cast<future_base&>(work).waits : nullptr;
    if (ring != nullptr) count = ring->next == ring ? 1 : 2;
    if (const group_state* group = group_of(work)) add(group->waits);
    gate_of(tasks.queue.claim_of(work)).for_each_level([&](gate_state& gate) {
        add(gate.idle_waits);
    });
    return count > 1;
}

struct findings {
    /// For a candidate that other waiters, or a last resort, might lend more than it was `lent`.
    void add_with_widest_loans(graph_lock& lock, wait& waiter, task& work, const loans& lent) {
        const auto [widest, is_new] = widest_loans.try_emplace(&work);
        if (is_new) {
            widest->second =
                widest_search(lock, waiter, work).try_start(work, mode::only_look).lent;
        }
        graph.add_candidate(work, lent, widest->second);
    }

    dependencies graph;
    /// What all the waiters of a queued task could lend it. Each of many waiters would else search
    /// them all.
    std::unordered_map<const task*, loans> widest_loans{};
};

/// Lets a producer go on as one of the gate's own tasks would. False for any other wait.
bool try_excuse_from_bound(graph_lock& graph, wait& waiter) noexcept {
    if (waiter.wants.what != goal::kind::place) return false;
    waiter.may_exceed_bound = true;
    graph.include(waiter).tasks.wake(waiter);
    return true;
}

/// Tries the wait's candidates, and adds those that fail to `found`, which may be null. Returns the
/// steps that it took.
std::size_t borrow_for(graph_lock& graph, wait& waiter, findings* found) {
    const goal& wants = waiter.wants;
    task_tracker& tasks = graph.include(waiter).tasks;
    if (wants.is_met() || !any_candidate(wants, [](task& /*any*/) { return true; })) return 0;

    lender_search search{graph, waiter, false};
    const bool is_inside = search.has_waiter_inside_gate();
    if (is_inside && try_excuse_from_bound(graph, waiter)) return search.steps();
    const bool may_start = !is_inside && may_run_awaited(tasks, wants);
    any_candidate(wants, [&](task& work) {
        const lender_search::verdict tried =
            may_start ? search.try_start(work) : lender_search::verdict{};
        if (tried.is_done || (may_start && search.try_lend_shared_slot(work))) return true;
        if (found == nullptr) return false;
        if (!is_inside &&
            (!may_start || search.has_passed_over_a_lender() || is_shared(tasks, work))) {
            found->add_with_widest_loans(graph, waiter, work, tried.lent);
        } else {
            found->graph.add_candidate(work, tried.lent, tried.lent);
        }
        return false;
    });
    return search.steps();
}

/// Starts it with every loan there is, on a waiter's thread or else on the next free worker. If it
/// lacks only weight, it runs alone.
bool try_force(graph_lock& graph, const dependencies& found, wait& waiter, const candidate& stuck) {
    task& work = *stuck.work;
    const bool runs_alone = stuck.lacking.why == reason::weight && !work.traits.is_permit;
    const mode how = runs_alone ? mode::start_past_capacity : mode::start;
    lender_search search = widest_search(graph, waiter, work);
    const lender_search::verdict tried = search.try_start(work, how);
    if (tried.has_thread) return tried.is_done;
    return (work.traits.is_permit || !found.is_stuck(stuck.worker)) &&
           search.try_overtake(work, how);
}

/// The candidates of a group or a gate are only the first in line, and one behind may be able to.
bool try_start_any(lender_search& search, const goal& wants) {
    if (wants.work != nullptr || wants.what == goal::kind::loan_returned) return false;
    bool is_done = false;
    const auto try_next = [&](task& work) {
        is_done = is_done || search.try_start(work).is_done;
        return !is_done;
    };
    if (wants.group != nullptr) {
        wants.group->for_each_queued(try_next);
    } else {
        admission::for_each_queued(wants.gate, try_next);
    }
    return is_done;
}

/// For a stuck wait. True if that has set something going.
bool try_last_resorts(graph_lock& graph, const dependencies& found, const blocked_task& stuck) {
    wait& waiter = *stuck.waiter;
    lender_search search{graph, waiter, true};
    if (search.has_waiter_inside_gate()) return try_excuse_from_bound(graph, waiter);
    for (const candidate& each : stuck.candidates) {
        if (each.work->state != task_state::queued) return true;
        if (found.is_stuck(each.node) && try_force(graph, found, waiter, each)) return true;
    }
    return try_start_any(search, waiter.wants);
}

/// A rejected task keeps its place in the queue until it is settled. Its turn may come after a
/// destructor that is blocked, and that may depend on the producer who wants the place.
void excuse_producers_behind_destructors(graph_lock& graph, dependencies& found) {
    for (const blocked_task& each : found.blocked()) {
        wait& waiter = *each.waiter;
        const task_tracker& tasks = graph.include(waiter).tasks;
        const gate_state& gate = waiter.wants.gate;
        const bool are_places_held_up = tasks.rejected_count > 0 &&
                                        found.blocked_settling_in(tasks.root) > 0 &&
                                        gate.settling > found.blocked_settling_in(gate);
        if (are_places_held_up && try_excuse_from_bound(graph, waiter)) found.set_moving(waiter);
    }
}

/// One wait of a cycle, and the queued task through which the cycle goes on, if any.
struct cycle_step {
    wait* waiter;
    const candidate* through;
};

/// Lower is ended sooner. Work that has not started loses least. A gate's destructor returns, as it
/// does in one of the gate's own tasks. A group's members may use what its destructor would free.
int reluctance_to_end(const cycle_step& step) noexcept {
    const goal& wants = step.waiter->wants;
    if (step.through != nullptr && !wants.is_for_a_gate()) return 0;
    if (wants.what == goal::kind::drained) return step.through == nullptr ? 1 : 4;
    if (wants.what == goal::kind::loan_returned || wants.shared_slot != nullptr) return 6;
    if (wants.is_last_resort) return 5;
    return wants.what == goal::kind::future ? 2 : 3;
}

std::exception_ptr error_for(graph_lock& graph, const std::vector<cycle_step>& cycle) {
    constexpr std::size_t most_named = 8;
    std::string text = "taskgate: deadlock: ";
    for (std::size_t i = 0; i < std::min(cycle.size(), most_named); ++i) {
        const auto& [waiter, through] = cycle[i];
        const frame* top = waiter->thread->top;
        const task* work = top != nullptr ? top->work : nullptr;
        text += i > 0 ? "; " : "";
        text += work != nullptr ? describe(top->held, work->extras, false) : "a callback";
        text += " waits for " + describe(graph.include(*waiter).tasks, waiter->wants,
                                         through != nullptr ? through->work : nullptr,
                                         through != nullptr ? through->lacking : obstacle{});
    }
    if (cycle.size() > most_named)
        text += "; and " + std::to_string(cycle.size() - most_named) + " more";
    return std::make_exception_ptr(deadlock{printable(text)});
}

/// Returns the wait that now moves.
wait& break_cycle(graph_lock& graph, const std::vector<cycle_step>& cycle) {
    const cycle_step& chosen = *std::ranges::min_element(cycle, {}, reluctance_to_end);
    wait& waiter = *chosen.waiter;
    task_tracker& tasks = graph.include(waiter).tasks;
    waiter.deadlock_error = error_for(graph, cycle);
    waiter.has_victim = chosen.through != nullptr && (reluctance_to_end(chosen) == 0 ||
                                                      waiter.wants.what == goal::kind::drained);
    if (waiter.has_victim)
        tasks.reject(*chosen.through->work, rejection::deadlock, waiter.rejected);
    tasks.wake(waiter);
    return waiter;
}

/// Sets one wait of the knot going, and returns it. Nothing else can move the others, so work that
/// runs alone here really is alone.
wait& untie(graph_lock& graph, dependencies& found, const std::vector<dependencies::node>& knot) {
    for (const dependencies::node thread : knot) {
        const blocked_task& each = found.at(thread);
        // An earlier cure in this review may have reached into the knot already.
        if (each.waiter->is_woken() || try_last_resorts(graph, found, each)) return *each.waiter;
    }
    std::vector<cycle_step> cycle;
    found.for_each_in_cycle(knot.front(), [&](wait& waiter, const candidate* through) {
        cycle.push_back({&waiter, through});
    });
    return break_cycle(graph, cycle);
}

}  // namespace

void try_borrow(graph_lock& graph, wait& waiter) noexcept {
    try {
        borrow_for(graph, waiter, nullptr);
    } catch (const std::bad_alloc&) {  // Ignored: a later review tries again
    }
}

std::size_t review_all(graph_lock& graph, const list<list_hook<wait>>& waits) {
    for (const list_hook<wait>& each : waits) graph.include(each.owner);
    findings all{dependencies{graph}};
    dependencies& found = all.graph;
    std::size_t steps = 0;
    for (const list_hook<wait>& each : waits) {
        wait& waiter = each.owner;
        if (waiter.is_woken()) continue;
        found.add_wait(waiter);
        steps += borrow_for(graph, waiter, &all);
    }
    found.solve();
    excuse_producers_behind_destructors(graph, found);

    for (const blocked_task& each : found.blocked()) {
        for (const dependencies::node thread : {each.end_node, each.node}) {
            while (found.is_stuck(thread))
                found.set_moving(untie(graph, found, found.knot_from(thread)));
        }
    }
    return steps + found.size();
}

}  // namespace taskgate::detail
