#include "loans.hpp"

#include <algorithm>

namespace taskgate::detail {
namespace {

bool is_on_loan(const frame& holder, const scope& wanted) noexcept {
    const remote_loan* each = holder.lent_out;
    while (each != nullptr && each->what != &wanted) each = each->next_of_lender;
    return each != nullptr;
}

}  // namespace

frame* find_lender(const worker& thread, const frame* waiting, const scope& wanted) noexcept {
    // A frame borrows from those below it, so only the topmost that has a share can lend it.
    bool does_wait = false;
    for (frame* each = thread.top; each != nullptr; each = each->outer) {
        does_wait |= each == waiting;
        if (each->work != nullptr && counts_against(each->held, wanted)) {
            return does_wait && !is_on_loan(*each, wanted) ? each : nullptr;
        }
    }
    return nullptr;
}

void add_loan(loans& lent, const frame& lender, const scope& wanted) noexcept {
    loan& total = lent[wanted.depth];
    (wanted.is_key ? total.key : total.slot) = true;
    if (wanted.is_key) return;
    const std::uint64_t weight =
        std::max(lender.held.asked.weight, loan_in(wanted, lender.borrowed).weight);
    total.weight += std::min(weight, bound::none - total.weight);
    total.ignores_pause = true;
}

void set_own_loans(loans& lent, const worker& thread, const task& work,
                   const claim& wanted) noexcept {
    std::fill_n(lent.begin(), wanted.gate->depth + 1, loan{});
    for_each_scope(wanted, [&](const scope& each) {
        if (!each.is_key) {
            lent[each.depth].ignores_pause = thread.is_inside(static_cast<const gate_state&>(each));
        }
        // A search of the whole stack is spared where it cannot matter.
        const bool is_in_use =
            each.running() > 0 && (!each.is_key || each.limits.concurrency != bound::none);
        if (work.traits.is_permit || !is_in_use) return;
        if (const frame* lender = find_lender(thread, thread.top, each))
            add_loan(lent, *lender, each);
    });
}

obstacle try_start_on_loan(task_tracker& tasks, task& work, wait& direct, wait& runner,
                           worker& thread) noexcept {
    if (has_stop_request(work)) {
        tasks.reject(work, rejection::cancelled, direct.rejected);
        return {};
    }
    const claim wanted = tasks.queue.claim_of(work);
    if (const obstacle found = admission::obstacle_for(wanted, &runner.borrowed)) return found;

    const obstacle at_the_shared_limit{reason::shared, &tasks.root};
    if (work.traits.is_permit) return tasks.try_grant(work) ? obstacle{} : at_the_shared_limit;

    frame& current = runner.granted;
    const frame* lender = tasks.shared ? find_lender(thread, thread.top, tasks.root) : nullptr;
    const bool lends_its_own = lender != nullptr && lender->work->extras->slot_on_loan.expired();
    runner.borrowed.front().shared_slot = lends_its_own || has_lent_slot(&work);
    if (lends_its_own) {
        if (!tasks.shared->try_charge(wanted.asked.cost)) return at_the_shared_limit;
        current.shared_slot = lender->shared_slot;
    } else if (!tasks.take_shared_slot(work, current)) {
        return at_the_shared_limit;
    }
    current.borrowed = &runner.borrowed;
    runner.granted_to = &thread;
    tasks.start(work, thread, current);
    return {};
}

}  // namespace taskgate::detail
