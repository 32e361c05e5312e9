// Groups: the user's, and those behind `map`, `for_each` and `stream`.

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "../scheduler/settlement.hpp"
#include "../waits/waiting.hpp"
#include "validate.hpp"

namespace taskgate::detail {
namespace {

std::size_t window(gate_state& gate, std::size_t per_slot, std::size_t least,
                   std::size_t least_if_short) {
    constexpr std::uint64_t most_slots = 1 << 20;
    const caller_lock lock{gate};
    std::uint64_t slots = std::min(lock->pacing.limits().most, most_slots);
    gate.for_each_level(
        [&](gate_state& each) { slots = std::min(slots, each.highest_concurrency()); });
    return std::max<std::uint64_t>(lock->pacing.has_short_tasks() ? least_if_short : least,
                                   per_slot * slots);
}

goal until_members(group_state& group, std::size_t most) noexcept {
    return {.what = goal::kind::members, .gate = group.gate, .group = &group, .count = most};
}

void throw_unless_met(const wait_result& result, const char* of_own_member) {
    if (result.is_own_member) throw std::logic_error{of_own_member};
    if (result.deadlock_error) std::rethrow_exception(result.deadlock_error);
}

task* collect_when_met(scheduler_lock& lock, const goal& wants) {
    throw_unless_met(wait_until_met(lock, wants),
                     "taskgate: a stream's own task cannot read from it");
    group_state& group = *wants.group;
    task* const first = group.first_kept.load(relaxed);
    group.first_kept.store(group.last_kept = nullptr, relaxed);
    return first;
}

void cancel_members(scheduler_lock& lock, group_state& group) noexcept {
    list<task> callbacks;
    stop_group(lock, group, callbacks);
    run_callbacks(lock, callbacks);
}

}  // namespace

group_state* open_group(gate_state& gate, group_kind kind) {
    require_this_process(gate);
    auto* group = new group_state{gate, kind};
    retain(gate);
    return group;
}

void close_group(group_state* group, bool cancel) noexcept {
    if (is_inherited(group->gate)) return;
    caller_lock lock{group->gate};
    if (cancel && group->members > 0) {
        cancel_members(lock, *group);
        lock.empty_inbox();
    }
    goal wants = until_members(*group, 0);
    wants.is_last_resort = true;
    static_cast<void>(wait_until_met(lock, wants));
    group->is_orphan = group->members > 0;
    if (!group->is_orphan) dissolve_group(lock, *group);
}

void cancel_group(group_state& group) {
    caller_lock lock{group.gate};
    cancel_members(lock, group);
}

void wait_group(group_state& group) {
    std::exception_ptr failure;
    {
        caller_lock lock{group.gate};
        ++group.waiters;
        const wait_result result = wait_until_met(lock, until_members(group, 0));
        --group.waiters;
        throw_unless_met(result, "taskgate: a group's own task cannot wait for it");
        failure = group.failure;
        if (group.waiters == 0) {
            group.failure = nullptr;
            group.failure_index = group_state::no_failure;
            if (group.stopped.exchange(false, relaxed)) lock.reopen_inbox();
        }
    }
    if (failure) std::rethrow_exception(std::move(failure));
}

void throw_failure(const group_state& group) { std::rethrow_exception(group.failure); }
bool group_stopped(const group_state& group) noexcept { return group.stopped.load(relaxed); }

bool has_results(const group_state& group) noexcept {
    return group.first_kept.load(relaxed) != nullptr;
}

task* collect(group_state& group, std::size_t unsettled) {
    caller_lock lock{group.gate};
    return collect_when_met(lock, until_members(group, unsettled));
}

task* collect_next(group_state& group, task* first, std::size_t index) {
    caller_lock lock{group.gate};
    const goal wants{.what = first != nullptr ? goal::kind::item : goal::kind::next_result,
                     .gate = group.gate,
                     .work = first,
                     .group = &group,
                     .count = index};
    return collect_when_met(lock, wants);
}

std::size_t stream_window(gate_state& gate, const stream_options& options) {
    at_least_one(options.max_weight, "max_weight");
    return options.window ? at_least_one(*options.window, "window") : window(gate, 2, 64, 64);
}

std::size_t batch_window(const route& to, bool items_are_copied) {
    // With options, items may be passed over for their key, so the gate must see further ahead.
    if (to.options != nullptr) return window(*to.gate, 4, 65536, 65536);
    // Tiny items need more of a lead, or they would run out while their submitter wakes.
    return window(*to.gate, 4, 2048, items_are_copied ? 2048 : 8192);
}

bool has_bounded_queue(gate_state& gate) noexcept {
    bool is_bounded = false;
    gate.for_each_level([&](gate_state& each) {
        is_bounded |= each.places.is_bounded() || each.per_key_pending.load(relaxed) != bound::none;
    });
    return is_bounded;
}

}  // namespace taskgate::detail
