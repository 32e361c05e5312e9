#include "producers.hpp"

#include <algorithm>
#include <stop_token>

#include "../scheduler/backpressure.hpp"
#include "../waits/waiting.hpp"
#include "submit.hpp"

namespace taskgate::detail {
namespace {

// How long a blocked producer hopes for half the queue, rather than wake for each single place
// (`flow`, `max_pending`).
constexpr nanoseconds place_batching_time = 500 * microsecond;

/// Takes a place in every queue, or else none and returns the gate whose queue is full.
/// `is_bound_by(gate)` says whether that one's bounds apply.
template <class IsBoundBy>
gate_state* try_take_all(const scheduler_lock& lock, gate_state& gate, const claim& wanted,
                         IsBoundBy is_bound_by) noexcept {
    // Overdrawing first keeps submitters without the lock from taking the same place.
    gate.for_each_level([](gate_state& each) { each.places.overdraw(); });
    for (gate_state* level = &gate; level != nullptr; level = level->parent_gate()) {
        if (has_place(lock, *level, wanted, 0) || !is_bound_by(*level)) continue;
        gate.for_each_level([](gate_state& each) { each.places.give_back(); });
        return level;
    }
    return nullptr;
}

rejection reason_to_give_up(const route& to, const task_extras* extras) noexcept {
    const bool is_stopped =
        extras != nullptr && extras->watch && extras->watch->token.stop_requested();
    if (is_stopped || (to.group != nullptr && group_stopped(*to.group)))
        return rejection::cancelled;
    const bool is_late =
        extras != nullptr && extras->start_by != never && now() >= extras->start_by;
    return is_late ? rejection::expired : rejection::none;
}

place take_place_under_lock(const route& to, task_extras* extras, if_full choice, bool is_permit) {
    gate_state& gate = *to.gate;
    const gate_reference alive{gate};
    const bool may_block = choice == if_full::block && !is_permit;
    const auto wake_producers = [&gate] {
        const caller_lock lock{gate};
        gate.for_each_level(
            [&](gate_state& each) { lock->tasks.wake_all(each.blocked_producers); });
    };
    const bool is_watched = may_block && extras != nullptr && extras->watch;
    const std::stop_callback on_stop{is_watched ? extras->watch->token : std::stop_token{},
                                     wake_producers};

    caller_lock lock{gate};
    if (extras != nullptr) lock->tasks.queue.join_key(*extras);
    const claim wanted = extras != nullptr ? extras->claim : claim{.gate = &gate};
    place taken{.is_held = true};
    // The bounds of this gate and its ancestors no longer apply.
    const gate_state* excused_from = nullptr;
    const auto is_bound_by = [&](const gate_state& level) {
        if (choice == if_full::refuse) return true;
        if (!may_block || taken.gave_up != rejection::none) return false;
        if (excused_from != nullptr && excused_from->is_within(level)) return false;
        return !is_called_from_inside(level);
    };

    for (nanoseconds batching_ends = 0;;) {
        require_open(gate);
        gate_state* full = try_take_all(lock, gate, wanted, is_bound_by);
        if (full == nullptr) break;
        if (choice == if_full::refuse) return {.is_refused = true};
        taken.gave_up = reason_to_give_up(to, extras);
        if (taken.gave_up != rejection::none) continue;

        // A producer waits briefly for half the queue, to be woken less often. A task cannot, since
        // the wait graph does not see a timed wait.
        const std::int64_t half = worker::innermost() == nullptr ? full->places.size() / 2 : 0;
        if (half > 1 && batching_ends == 0) batching_ends = now() + place_batching_time;
        const bool is_batching = half > 1 && now() < batching_ends;
        const goal wants{.what = goal::kind::place,
                         .gate = *full,
                         .count = is_batching ? static_cast<std::size_t>(half) : 1,
                         .wanted = &wanted};
        const nanoseconds deadline = std::min(is_batching ? batching_ends : never,
                                              extras != nullptr ? extras->start_by : never);
        const wait_result result = wait_once(lock, wants, deadline);
        if (result.deadlock_error) std::rethrow_exception(result.deadlock_error);
        if (result.may_exceed_bound) excused_from = full;
    }
    if (extras != nullptr) task_tracker::reserve_key_place(*extras);
    return taken;
}

}  // namespace

place take_place(const route& to, task_extras* extras, if_full choice, bool is_permit) {
    const bool has_key = extras != nullptr && extras->requested_key != nullptr;
    gate_state* only_bounded = nullptr;
    bool needs_lock = false;
    to.gate->for_each_level([&](gate_state& each) {
        needs_lock |= has_key && each.per_key_pending.load(relaxed) != bound::none;
        if (each.places.is_bounded()) needs_lock |= std::exchange(only_bounded, &each) != nullptr;
    });
    if (!needs_lock && only_bounded == nullptr) return {};
    if (!needs_lock && only_bounded->places.try_take()) return {.is_held = true};
    return take_place_under_lock(to, extras, choice, is_permit);
}

}  // namespace taskgate::detail
