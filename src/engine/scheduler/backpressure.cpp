#include "backpressure.hpp"

#include <algorithm>

#include "../lending/awaited_work.hpp"

namespace taskgate::detail {
namespace {

/// How many tasks could get a thread, and a slot of the shared limit.
std::uint64_t reach(const scheduler_lock& lock) noexcept {
    const std::uint64_t threads = lock->pacing.reach();
    shared_limit::link* shared = lock->tasks.shared.get();
    return shared != nullptr ? std::min<std::uint64_t>(threads, shared->in_hand()) : threads;
}

/// About how many of the gate's queued tasks only wait for their worker.
std::uint64_t about_to_start(const scheduler_lock& lock, const gate_node& gate) noexcept {
    std::uint64_t count = reach(lock);
    for (const gate_node* level = &gate; level != nullptr && count > 0; level = level->parent) {
        count = std::min(count, startable_in(*level));
    }
    return count;
}

/// The same for a key's tasks, those in child gates included.
std::uint64_t about_to_start(const scheduler_lock& lock, const key_queue& key) noexcept {
    std::uint64_t count = key.offered;
    for (const list_hook<key_queue>& each : key.in_children) {
        count += about_to_start(lock, each.owner);
    }
    if (!key.in_children.empty()) count = std::min(count, key.headroom({.cost = 0}));
    return count == 0 ? 0 : std::min(count, about_to_start(lock, key.gate));
}

/// Tasks that have a place and are not pending: on their way in, or rejected and not yet settled.
std::uint64_t in_transit(const gate_state& gate) noexcept {
    if (!gate.places.is_bounded()) return 0;
    const std::int64_t taken = gate.places.size() - gate.places.free();
    return static_cast<std::uint64_t>(
        std::max<std::int64_t>(taken - static_cast<std::int64_t>(gate.pending()), 0));
}

bool has_key_place(const scheduler_lock& lock, const gate_state& gate,
                   const claim& wanted) noexcept {
    const std::uint64_t most = gate.per_key_pending.load(relaxed);
    const key_queue* key = wanted.key;
    while (key != nullptr && key->depth > gate.depth) key = key->parent;
    if (most == bound::none || key == nullptr || key->text.empty()) return true;
    const std::uint64_t waiting = key->queued + key->in_backoff + key->reserved;
    return waiting < most || waiting - about_to_start(lock, *key) < most;
}

/// Could a new task start now, as well as all that are ahead of it?
bool could_start_at_once(const scheduler_lock& lock, const claim& wanted,
                         std::uint64_t own_places) noexcept {
    std::uint64_t most_ahead = 0;
    bool could = true;
    for_each_scope(wanted, [&](const scope& each) {
        if (!could) return;
        std::uint64_t ahead = 0;
        if (each.is_key) {
            ahead = each.queued + static_cast<const key_queue&>(each).reserved;
        } else {
            const auto& gate = static_cast<const gate_state&>(each);
            ahead = gate.ready() + in_transit(gate) - std::min(in_transit(gate), own_places);
            most_ahead = std::max(most_ahead, ahead);
            could = !gate.is_paused;
        }
        could = could && each.headroom(wanted.asked) > ahead;
    });
    return could && reach(lock) > most_ahead;
}

}  // namespace

bool has_place(const scheduler_lock& lock, const gate_state& gate, const claim& wanted,
               std::int64_t places) noexcept {
    const std::int64_t lacking = gate.places.is_bounded() ? places - gate.places.free() : 0;
    const bool has_gate_place =
        lacking <= 0 || about_to_start(lock, gate) >= static_cast<std::uint64_t>(lacking);
    return (has_gate_place && has_key_place(lock, gate, wanted)) ||
           could_start_at_once(lock, wanted, places == 0 ? 1 : 0);
}

void serve_producers(const scheduler_lock& lock, gate_state& gate) noexcept {
    // Without a free slot or a bound for each key, producers differ only in when they came.
    const bool are_all_alike = (!gate.has_free_slot() || gate.keys.size() == 0) &&
                               gate.per_key_pending.load(relaxed) == bound::none &&
                               gate.parent == nullptr;
    for (wait& each : gate.blocked_producers) {
        const goal& wants = each.wants;
        if (has_place(lock, gate, *wants.wanted, static_cast<std::int64_t>(wants.count))) {
            return lock->tasks.wake(each);  // it serves the next as it leaves
        }
        if (are_all_alike) return;
        if (gate.parent != nullptr) reconsider(lock->tasks, each);
    }
}

}  // namespace taskgate::detail
