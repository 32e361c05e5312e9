#include "dependencies.hpp"

#include "edges.hpp"

namespace taskgate::detail {
namespace {

using link = progress_graph::link;
using needs = progress_graph::needs;

// Each resource is known by an address of its own.
const void* slots_in(const scope& where) noexcept { return &where; }
const void* weight_in(const scope& where) noexcept { return &where.weight; }
const void* threads_of(const scheduler& tree) noexcept { return &tree.threads; }

/// A permit needs none itself, but may be behind a task that does.
bool needs_a_worker(const task_tracker& tasks, const task& work) noexcept {
    if (!work.traits.is_permit) return true;
    const task* first = tasks.queue.next();
    return first != nullptr && !first->traits.is_permit &&
           (!tasks.shared || tasks.shared->in_hand() > 0);
}

/// A thread's suspended waits may set it going, but a cycle can only end the wait that it is in.
link link_of(const wait& waiter) noexcept {
    return waiter.is_suspended ? link::indirect : link::direct;
}

}  // namespace

blocked_task* dependencies::find(const wait* waiter) noexcept {
    const auto found = by_wait_.find(waiter);
    return found != by_wait_.end() ? &blocked_[found->second] : nullptr;
}

blocked_task* dependencies::find_borrower(const remote_loan& lent) noexcept {
    return lent.borrower_thread != nullptr ? find(lent.borrower_thread->blocked) : nullptr;
}

void dependencies::add_wait(wait& waiter) {
    const node moves = progress_.add(needs::any);
    const node ends = progress_.add(needs::all);
    by_wait_.emplace(&waiter, blocked_.size());
    by_node_.emplace(moves, blocked_.size());
    by_node_.emplace(ends, blocked_.size());
    blocked_.push_back({&waiter, moves, ends});
}

std::size_t dependencies::blocked_settling_in(const gate_state& gate) const noexcept {
    const auto found = blocked_settling_.find(&gate);
    return found != blocked_settling_.end() ? found->second : 0;
}

void dependencies::set_moving(const wait& waiter) {
    progress_.set_moving(find(&waiter)->node);
    progress_.set_moving(find(&waiter)->end_node);
}

dependencies::node dependencies::holders_of(const void* resource, int128 held) {
    const auto found = holders_.find(resource);
    if (found != holders_.end()) return found->second.id;
    return holders_.emplace(resource, holders{progress_.add(needs::any), held}).first->second.id;
}

dependencies::node dependencies::holders_of(const scope& where, reason why) {
    return why == reason::weight ? holders_of(weight_in(where), where.weight)
                                 : holders_of(slots_in(where), where.running());
}

dependencies::node dependencies::free_worker_of(scheduler& tree) {
    const worker_pacing& pacing = graph_.state_of(tree).pacing;
    // A thread that may still be added is one more that no blocked task holds.
    return holders_of(threads_of(tree), pacing.workers() + (pacing.is_full() ? 0 : 1));
}

void dependencies::add_candidate(task& work, const loans& lent, const loans& at_most) {
    blocked_task& each = blocked_.back();
    task_tracker& tasks = graph_.include(*each.waiter).tasks;
    const claim wanted = tasks.queue.claim_of(work);
    const node queued = progress_.add(needs::any);
    const node worker = free_worker_of(tasks.root.tree);
    progress_.add_dependency(each.node, queued);
    if (tasks.has_overtaker()) progress_.add_dependency(queued, worker);
    const obstacle lacking = add_obstacle(queued, wanted, lent);
    if (!lacking) add_turn_and_thread(queued, wanted, needs_a_worker(tasks, work), worker);
    const obstacle in_the_end = &at_most != &lent ? add_obstacle(queued, wanted, at_most) : lacking;
    each.candidates.push_back({&work, in_the_end ? in_the_end : lacking, queued, worker});
}

obstacle dependencies::add_obstacle(node queued, const claim& wanted, const loans& lent) {
    // Weight comes last, since the task may run alone if nothing else is in the way.
    loans but_for_weight = lent;
    for (loan& level : but_for_weight) level.ignores_capacity = true;
    obstacle lacking = admission::obstacle_for(wanted, &but_for_weight);
    if (depends_on_holders(lacking.why)) {
        progress_.add_dependency(queued, holders_of(*lacking.where, lacking.why));
    } else if (lacking) {
        progress_.set_moving(queued);
    } else {
        for (gate_node* gate = wanted.gate; gate != nullptr; gate = gate->parent) {
            if (gate->obstacle_for(wanted.asked, lent[gate->depth]) != reason::weight) continue;
            lacking = {reason::weight, gate};
            progress_.add_dependency(queued, holders_of(*gate, reason::weight));
        }
    }
    return lacking;
}

/// For a task that no limit stops, and whose waiter cannot run it.
void dependencies::add_turn_and_thread(node queued, const claim& wanted, bool needs_worker,
                                       node worker) {
    for (const gate_node* gate = wanted.gate; gate != nullptr; gate = gate->parent) {
        if (obstacle_for_first(*gate) == reason::weight) {
            return progress_.add_dependency(queued, holders_of(*gate, reason::weight));
        }
    }
    if (needs_worker) progress_.add_dependency(queued, worker);
}

void dependencies::add_holding(const blocked_task& each, const void* resource, int128 amount) {
    const auto found = amount > 0 ? holders_.find(resource) : holders_.end();
    if (found == holders_.end()) return;
    found->second.unaccounted -= amount;
    progress_.add_dependency(found->second.id, each.node);
}

/// What is on loan can be lent again once it is back.
void dependencies::add_loan(const remote_loan& lent) {
    const blocked_task* borrower = find_borrower(lent);
    for (const void* resource : {slots_in(*lent.what), weight_in(*lent.what)}) {
        const auto found = holders_.find(resource);
        if (found == holders_.end()) continue;
        borrower != nullptr ? progress_.add_dependency(found->second.id, borrower->node)
                            : progress_.set_moving(found->second.id);
    }
}

void dependencies::add_thread(const blocked_task& each) {
    for (const worker* thread = each.waiter->thread; thread != nullptr; thread = thread->outer) {
        if (thread->runs_tasks()) add_holding(each, threads_of(thread->tree), 1);
    }
    for_each_frame(each.waiter->thread, [&](const frame& own) {
        ++frames_;
        for_each_waiter_of(own, [&](const wait& waiter) {
            const blocked_task* dependant =
                find(waiter.is_suspended ? waiter.thread->blocked : &waiter);
            if (dependant == nullptr) return;
            progress_.add_dependency(dependant->node, each.node, link_of(waiter));
            if (!waiter.is_suspended && !waiter.wants.is_a_race() &&
                !needs_it_only_later(waiter, own)) {
                progress_.add_dependency(dependant->end_node, each.end_node);
            }
            blocked_work_[&waiter] += own.work != nullptr ? 1 : 0;
        });
        if (own.work == nullptr) {
            gate_of(own.held).for_each_level([&](gate_state& gate) { ++blocked_settling_[&gate]; });
        }
        if (own.work == nullptr || holders_.empty()) return;
        for_each_scope(own.held, [&](const scope& where) {
            const loan lent = loan_in(where, own.borrowed);
            add_holding(each, slots_in(where), where.is_slot_lent(lent) ? 0 : 1);
            add_holding(each, weight_in(where), scope::weight_beyond(own.held.asked, lent));
        });
        for (const remote_loan* lent = own.lent_out; lent != nullptr; lent = lent->next_of_lender) {
            add_loan(*lent);
        }
    });
}

/// Awaited tasks that are not blocked have no node, so this marks their waiters as moving.
void dependencies::add_unblocked_work(const blocked_task& each, const wait& waiter) {
    const goal& wants = waiter.wants;
    const auto counted = blocked_work_.find(&waiter);
    const std::size_t blocked = counted != blocked_work_.end() ? counted->second : 0;
    bool is_moving = false;
    if (wants.group != nullptr) {
        std::size_t started = 0;
        for ([[maybe_unused]] const membership& member : wants.group->started) ++started;
        is_moving = started > blocked || !wants.group->rejected.empty();
    } else if (wants.what == goal::kind::loan_returned) {
        for (const remote_loan* lent = wants.lender->lent_out; lent != nullptr;
             lent = lent->next_of_lender) {
            is_moving |= find_borrower(*lent) == nullptr;
        }
    } else if (wants.work != nullptr) {
        // Such a wait is suspended or woken, and its work may be gone.
        if (wants.shared_slot != nullptr && wants.is_met()) return;
        const task_state state = wants.work->state;
        is_moving = (state == task_state::running || state == task_state::discarding) &&
                    counted == blocked_work_.end();
    } else {
        const gate_state& gate = wants.gate;
        const bool is_settling = gate.settling > blocked_settling_in(gate);
        is_moving =
            gate.in_backoff > 0 || (wants.is_a_race() && (is_settling || gate.key_log.size() > 0));
    }
    // The thread's suspended waits have edges too, so the graph cannot see that this one has none.
    // Its work is then in backoff or settling.
    const bool has_no_edges = &waiter == each.waiter && each.candidates.empty() &&
                              counted == blocked_work_.end() &&
                              (!wants.is_for_a_gate() || wants.gate.running() == 0);
    if (is_moving || has_no_edges) progress_.set_moving(each.node);
}

std::vector<dependencies::node> dependencies::knot_from(node stuck) {
    std::vector<node> threads = progress_.knot_from(stuck);
    std::erase_if(threads, [this](node each) { return !by_node_.contains(each); });
    return threads;
}

void dependencies::solve() {
    const auto for_each_wait = [this](auto visit) {
        for (const blocked_task& each : blocked_) {
            visit(each, *each.waiter);
            for_each_frame(each.waiter->thread, [&](const frame& own) {
                if (own.suspended != nullptr) visit(each, *own.suspended);
            });
        }
    };
    for_each_wait([this](const blocked_task& each, const wait& waiter) {
        const goal& wants = waiter.wants;
        graph_.include(waiter);
        if (wants.is_for_a_gate() && wants.gate.running() > 0) {
            progress_.add_dependency(each.node, holders_of(wants.gate, reason::slot),
                                     link_of(waiter));
        }
    });
    for (const blocked_task& each : blocked_) {
        each.waiter->is_woken() ? set_moving(*each.waiter) : add_thread(each);
    }
    for_each_wait(
        [this](const blocked_task& each, const wait& waiter) { add_unblocked_work(each, waiter); });
    for (const auto& [resource, of_it] : holders_) {
        if (of_it.unaccounted != 0) progress_.set_moving(of_it.id);
    }
    progress_.solve();
}

}  // namespace taskgate::detail
