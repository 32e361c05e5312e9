#include "remote_loans.hpp"

#include <algorithm>

#include "edges.hpp"

namespace taskgate::detail {
namespace {

// The graph's lock guards it.
constinit std::uint64_t searches = 0;

/// Does the frame itself hold some of what is lacking, rather than borrow it?
bool owns(const frame& holder, const obstacle& lacking) noexcept {
    if (holder.work == nullptr || !counts_against(holder.held, *lacking.where)) return false;
    const loan lent = loan_in(*lacking.where, holder.borrowed);
    return lacking.why == reason::weight ? scope::weight_beyond(holder.held.asked, lent) > 0
                                         : !lacking.where->is_slot_lent(lent);
}

/// Returns the chain for the borrower.
remote_loan* make_loans(std::vector<std::unique_ptr<remote_loan>>& planned) noexcept {
    remote_loan* chain = nullptr;
    for (std::unique_ptr<remote_loan>& each : planned) {
        remote_loan& made = *each.release();
        made.next_of_lender = std::exchange(made.lender->lent_out, &made);
        made.next_of_borrower = std::exchange(chain, &made);
        made.lender_thread->blocked->has_lent = true;
    }
    return chain;
}

}  // namespace

lender_search::lender_search(graph_lock& graph, wait& direct, bool last_resort)
    : graph_{graph},
      direct_{direct},
      tasks_{graph.include(direct).tasks},
      last_resort_{last_resort},
      search_{++searches} {
    add(direct, 0, nullptr);
    search_from(0);
}

void lender_search::add_waiters_of(task& queued) {
    frame as_if_running;
    as_if_running.held = tasks_.queue.claim_of(queued);
    as_if_running.work = &queued;
    as_if_running.group = group_of(queued);
    const std::size_t first = upstream_.size();
    add_waiters_of(as_if_running, 0, nullptr);
    search_from(first);
}

void lender_search::add(wait& waiter, std::size_t next, const frame* awaited) {
    if (std::exchange(waiter.visited_in, search_) == search_) return;
    graph_.include(waiter);
    worker* thread = worker::find(waiter.thread, tasks_.root.tree);
    if (waiter.is_suspended && thread != waiter.granted_to) thread = nullptr;
    const frame* waiting = thread == nullptr     ? nullptr
                           : waiter.is_suspended ? waiter.granted.outer
                                                 : thread->top;
    upstream_.push_back({&waiter, next, awaited, thread, waiting});
}

void lender_search::add_waiters_of(const frame& running, std::size_t next, const frame* awaited) {
    const wait* const own_thread = upstream_[next].waiter->thread->blocked;
    const auto add_if_still = [&](wait& each) {
        ++steps_;
        const wait* blocked = each.is_suspended ? each.thread->blocked : &each;
        if (blocked == nullptr || blocked == own_thread || !is_blocked(*blocked)) return;
        if ((each.wants.is_a_race() || needs_it_only_later(each, running)) && !last_resort_) {
            has_passed_over_a_lender_ = true;
        } else {
            add(each, next, awaited);
        }
    };
    ++steps_;
    for_each_waiter_of(running, add_if_still);
    gate_of(running.held).for_each_level([&](gate_state& gate) {
        for (wait& each : gate.blocked_producers) {
            if (each.thread != nullptr) add_if_still(each);
        }
    });
}

void lender_search::search_from(std::size_t first) {
    for (std::size_t at = first; at < upstream_.size(); ++at) {
        const wait& waiter = *upstream_[at].waiter;
        const auto follow = [&](const frame& own) { add_waiters_of(own, at, &own); };
        if (!waiter.is_suspended) {
            for_each_frame(waiter.thread, follow);
            continue;
        }
        for (const frame* own = waiter.granted.outer; own != nullptr; own = own->outer)
            follow(*own);
    }
}

bool lender_search::can_run_work(const link& each) const noexcept {
    return each.thread != nullptr && each.thread->runs_tasks() &&
           (each.waiter == &direct_ || !each.waiter->is_woken());
}

bool lender_search::has_waiter_inside_gate() const noexcept {
    if (!direct_.wants.is_for_a_gate()) return false;
    return std::any_of(upstream_.begin() + 1, upstream_.end(), [this](const link& each) {
        return each.thread != nullptr && each.thread->is_inside(direct_.wants.gate);
    });
}

bool lender_search::try_plan_loan(const link& from, const obstacle& lacking, loans& lent,
                                  planned_loans& planned) const {
    if (from.thread == nullptr || from.thread->blocked->is_woken()) return false;
    if (lacking.why == reason::pause) {
        return lent[lacking.where->depth].ignores_pause =
                   from.thread->is_inside(static_cast<const gate_state&>(*lacking.where));
    }
    frame* lender = depends_on_holders(lacking.why)
                        ? find_lender(*from.thread, from.waiting, *lacking.where)
                        : nullptr;
    const auto is_the_same = [&](const std::unique_ptr<remote_loan>& each) {
        return each->lender == lender && each->what == lacking.where;
    };
    if (lender == nullptr || std::ranges::any_of(planned, is_the_same)) return false;
    remote_loan& added = *planned.emplace_back(std::make_unique<remote_loan>());
    added.what = lacking.where;
    added.lender = lender;
    added.lender_thread = from.thread;
    add_loan(lent, *lender, *lacking.where);
    return true;
}

obstacle lender_search::plan_loans(task& work, const worker* runner, mode how, loans& lent,
                                   planned_loans& planned) {
    const claim wanted = tasks_.queue.claim_of(work);
    if (runner != nullptr) set_own_loans(lent, *runner, work, wanted);
    for (loan& level : lent) level.ignores_capacity = how == mode::start_past_capacity;
    obstacle lacking = admission::obstacle_for(wanted, &lent);
    for (std::size_t at = 0; lacking && at < upstream_.size(); ++steps_) {
        if (work.traits.is_permit && lacking.why != reason::pause) {
            if (how == mode::only_look || !try_free_for_permit(lacking)) break;
        } else if (const link& from = upstream_[at++];
                   from.thread == runner || !try_plan_loan(from, lacking, lent, planned)) {
            continue;
        }
        // One that was passed over may have what is lacking next.
        const obstacle before = std::exchange(lacking, admission::obstacle_for(wanted, &lent));
        if (lacking != before) at = 0;
    }
    return lacking;
}

/// Has the direct waiter ask again when that changes.
void lender_search::stall_on(const obstacle& lacking, const task& work,
                             const loans& lent) noexcept {
    direct_.has_lenders = true;
    if (is_linked(direct_.stalled) && direct_.stalled.held_by == lacking) return;
    direct_.stalled.join(lacking, demand_of(work), lent[lacking.where->depth]);
}

lender_search::verdict lender_search::try_start(task& work, mode how) {
    const auto nearest =
        std::ranges::find_if(upstream_, [this](const link& each) { return can_run_work(each); });
    if (nearest == upstream_.end()) return look_without_thread(work);
    wait& runner = *nearest->waiter;
    worker& thread = *nearest->thread;
    verdict result{.has_thread = true};
    // A worker that is on its way leaves the lender free for other work.
    if (&runner != &direct_ && !last_resort_ && tasks_.queue.is_about_to_start(work) &&
        !graph_.state_of(thread.tree).pacing.is_full()) {
        return result;
    }

    planned_loans planned;
    obstacle lacking = plan_loans(work, &thread, how, result.lent, planned);
    if (!lacking) {
        if (how == mode::only_look) return result;
        runner.borrowed = result.lent;
        lacking = try_start_on_loan(tasks_, work, direct_, runner, thread);
        // The runner's shared slot may be on loan to a task that waits for this work.
        if (lacking.why == reason::shared && !runner.borrowed.front().shared_slot &&
            lacks_shared_slot(work)) {
            find_shared_slot(work);
            lacking = try_start_on_loan(tasks_, work, direct_, runner, thread);
        }
        result.lent = runner.borrowed;
    }
    if (lacking) {
        if (&runner != &direct_ || !planned.empty()) stall_on(lacking, work, result.lent);
        return result;
    }

    direct_.has_lenders = false;
    leave_stall(tasks_, direct_);
    const bool has_started = runner.granted_to != nullptr;
    if (has_started) runner.granted.add_loans(thread, make_loans(planned));
    tasks_.wake(has_started ? runner : direct_);
    result.is_done = true;
    return result;
}

/// Waiters that are busy with other work can still lend, but only as a last resort.
lender_search::verdict lender_search::look_without_thread(task& work) {
    verdict result;
    if (std::ranges::none_of(upstream_, &link::thread)) return result;
    has_passed_over_a_lender_ = true;
    if (!last_resort_) return result;
    planned_loans planned;
    const obstacle lacking = plan_loans(work, nullptr, mode::only_look, result.lent, planned);
    if (lacking && !planned.empty()) stall_on(lacking, work, result.lent);
    return result;
}

bool lender_search::try_overtake(task& work, mode how) {
    loans lent{};
    planned_loans planned;
    if (plan_loans(work, nullptr, how, lent, planned)) return false;
    if (lacks_shared_slot(work)) find_shared_slot(work);
    tasks_.let_overtake(work, lent, make_loans(planned));
    tasks_.wake(direct_);
    return true;
}

bool lender_search::try_lend_shared_slot(task& work) {
    if (!lacks_shared_slot(work) || tasks_.has_overtaker() ||
        admission::obstacle_for(work.extras->claim, nullptr)) {
        return false;
    }
    find_shared_slot(work);
    if (!has_lent_slot(&work)) return false;
    tasks_.let_overtake(work, {}, nullptr);
    tasks_.wake(direct_);
    return true;
}

bool lender_search::lacks_shared_slot(const task& work) const noexcept {
    return tasks_.shared && !work.traits.is_permit && tasks_.shared->in_hand() == 0;
}

void lender_search::find_shared_slot(task& work) {
    if (direct_.slot_borrower != nullptr) return;  // a race can outlast only one loan
    const shared_limit* limit = graph_.state_of(tasks_.root.tree).shared.get();
    for (auto each = upstream_.begin(); each != upstream_.end() && !has_lent_slot(&work); ++each) {
        // The lender's wait must outlast the loan. Of races, only the direct one can be made to.
        const wait& waiter = *each->waiter;
        if (&waiter != &direct_ && waiter.wants.is_a_race()) return;
        const worker* thread = waiter.thread;
        while (thread->top_task() == nullptr && thread->outer != nullptr) thread = thread->outer;
        const frame* lender = thread->top_task();
        if (waiter.is_woken() || lender == nullptr || lender->shared_slot == 0 ||
            lender->lent_out != nullptr || !lender->work->extras->slot_on_loan.expired() ||
            graph_.state_of(thread->tree).shared.get() != limit) {
            continue;
        }
        work.extras->lent_slot =
            std::make_shared<lent_shared_slot>(lent_shared_slot{lender->shared_slot});
        lender->work->extras->slot_on_loan = work.extras->lent_slot;
        if (!direct_.wants.is_a_race()) continue;
        direct_.slot_borrower = &work;
        direct_.borrowed_slot = work.extras->lent_slot;
        tasks_.wake(direct_);
    }
}

/// A permit cannot borrow, since it outlasts the wait. But a task on the way to it can give up what
/// it holds, and borrow that from its own waiter, as it would have had that thread run it.
bool lender_search::try_free_for_permit(const obstacle& lacking) {
    if (!depends_on_holders(lacking.why)) return false;
    for (std::size_t at = 1; at < upstream_.size(); ++at) {
        worker* thread = nullptr;
        frame* owner = owner_below(at, lacking, thread);
        if (owner == nullptr || thread == upstream_[at].thread) continue;
        loans lent = owner->borrowed != nullptr ? *owner->borrowed : loans{};
        planned_loans planned;
        if (!try_plan_loan(upstream_[at], lacking, lent, planned)) continue;

        tasks_.queue.release(owner->held, owner->borrowed);
        if (owner->borrowed == nullptr) owner->borrowed = &thread->bottom_loans;
        *owner->borrowed = lent;
        tasks_.queue.take(owner->held, owner->borrowed);
        owner->add_loans(*thread, make_loans(planned));
        tasks_.wake(direct_);  // to dispatch, even if this was not enough
        return true;
    }
    return false;
}

/// The nearest frame that the link at `from` waits for, and that owns some of what is lacking.
frame* lender_search::owner_below(std::size_t from, const obstacle& lacking,
                                  worker*& thread) const noexcept {
    for (std::size_t at = from; upstream_[at].awaited != nullptr; at = upstream_[at].next) {
        const link& below = upstream_[upstream_[at].next];
        if (below.thread == nullptr) continue;
        // The lowest, since those above borrow from it.
        frame* owner = nullptr;
        bool does_wait = false;
        for (frame* each = below.thread->top; each != nullptr; each = each->outer) {
            does_wait |= each == below.waiting;
            if (does_wait && owns(*each, lacking)) owner = each;
            if (each == upstream_[at].awaited) break;
        }
        if (owner != nullptr) return thread = below.thread, owner;
    }
    return nullptr;
}

}  // namespace taskgate::detail
