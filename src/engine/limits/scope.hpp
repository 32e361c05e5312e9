#pragma once

// The limits. A task counts against a *scope* for its gate, for each ancestor, and for its key in
// each of those. All scopes obey the one set of rules in this file.
//
// A new kind of limit is a field of `limit_values`, a `reason`, and a line in `obstacle_for`,
// `headroom`, `take` and `release`. docs/design.md has the other steps.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <taskgate/detail/sync.hpp>

#include "../../base/heap.hpp"
#include "rate_log.hpp"

namespace taskgate::detail {

/// The limits of a gate, or of each of its keys.
struct limit_values {
    [[nodiscard]] bool counts_only_slots() const noexcept {
        return *this == limit_values{.concurrency = concurrency};
    }
    bool operator==(const limit_values&) const = default;

    std::uint64_t concurrency = bound::none;
    std::uint64_t capacity = bound::none;
    rate_values rate{};
};

/// What a task asks of each scope, besides a slot.
struct demand {
    std::uint64_t weight = 1;
    std::uint64_t cost = 1;
};

/// What the tasks that wait for some work lend it, in one gate.
struct loan {
    std::uint64_t weight = 0;
    bool slot = false;
    bool key = false;
    /// Only in the root: the work needs no slot of the shared limit either.
    bool shared_slot = false;
    bool ignores_pause = false;
    /// Only tasks that cannot go on hold the weight, so the work runs alone.
    bool ignores_capacity = false;
};

/// Gates nest at most this deep, the root included.
inline constexpr std::size_t most_levels = 16;
/// For the root, its child, and so on down to the work's own gate.
using loans = std::array<loan, most_levels>;

/// Why a task cannot start.
enum class reason : std::uint8_t { none, slot, key, weight, rate, throttle, retry, pause, shared };

/// Does it last until some task or permit lets go, rather than until a time or a call?
[[nodiscard]] constexpr bool depends_on_holders(reason why) noexcept {
    return why == reason::slot || why == reason::key || why == reason::weight;
}

/// Its list hook marks it as changed, and its heap hook is for when time next changes it.
struct scope : list_node, heap_node<nanoseconds>, rate_account {
    scope(const limit_values& its_limits, rate_log& its_log, std::size_t gate_depth,
          bool for_a_key) noexcept
        : limits{its_limits},
          log{its_log},
          depth{static_cast<std::uint8_t>(gate_depth)},
          is_key{for_a_key} {}

    [[nodiscard]] std::uint64_t running() const noexcept { return running_.load(relaxed); }
    [[nodiscard]] bool has_free_slot() const noexcept { return running() < limits.concurrency; }
    [[nodiscard]] bool is_serial_key() const noexcept { return is_key && limits.concurrency == 1; }
    [[nodiscard]] bool is_slot_lent(const loan& lent) const noexcept {
        return is_key ? lent.key : lent.slot;
    }
    [[nodiscard]] static std::uint64_t weight_beyond(const demand& asked,
                                                     const loan& lent) noexcept {
        return asked.weight - std::min(asked.weight, lent.weight);
    }

    [[nodiscard]] bool is_too_dear(const demand& asked) const noexcept {
        return limits.rate.cost != bound::none && cost_spent > 0 && asked.cost > 0 &&
               cost_spent + asked.cost > limits.rate.cost;
    }

    /// A task that is heavier or dearer than the whole limit may start while it is the only one.
    [[nodiscard]] reason obstacle_for(const demand& asked, const loan& lent) const noexcept {
        if (!has_free_slot() && !is_slot_lent(lent)) return is_key ? reason::key : reason::slot;
        if (limits.capacity != bound::none && !lent.ignores_capacity && weight > lent.weight &&
            asked.weight > 0 && weight + weight_beyond(asked, lent) > limits.capacity) {
            return reason::weight;
        }
        if (throttled_until != 0) return reason::throttle;
        if (in_backoff > 0 && is_serial_key()) return reason::retry;
        if (newest_slice != nullptr && (starts_spent >= limits.rate.starts || is_too_dear(asked))) {
            return reason::rate;
        }
        return reason::none;
    }

    /// How many could start now: one task of this demand, and then ones like those in the queue. It
    /// is 0 exactly if there is an obstacle.
    [[nodiscard]] std::uint64_t headroom(const demand& first) const noexcept {
        if (obstacle_for(first, {}) != reason::none) return 0;
        std::uint64_t count = limits.concurrency - running();
        if (limits.capacity != bound::none) {
            count = fitting(count, limits.capacity - weight - first.weight, queued_extra_weight);
        }
        if (limits.rate.is_limited()) count = std::min(count, limits.rate.starts - starts_spent);
        if (limits.rate.cost != bound::none) {
            count = fitting(count, limits.rate.cost - cost_spent - first.cost, queued_extra_cost);
        }
        return count;
    }

    /// Takes what is held until `release`.
    void take(const demand& asked, const loan& lent) noexcept {
        if (!is_slot_lent(lent)) running_.store(running() + 1, relaxed);
        weight += weight_beyond(asked, lent);
    }
    void release(const demand& asked, const loan& lent) noexcept {
        if (!is_slot_lent(lent)) running_.store(running() - 1, relaxed);
        weight -= weight_beyond(asked, lent);
    }

    /// `change` is 1 for a task that joins the queue, and -1 for one that leaves it.
    void count_queued(const demand& asked, int change) noexcept {
        queued += static_cast<std::size_t>(change);
        if (asked.weight != 1) queued_extra_weight += change * (int128{asked.weight} - 1);
        if (asked.cost != 1) queued_extra_cost += change * (int128{asked.cost} - 1);
    }

    /// Awaited work that this scope holds back. Each reason has a list, so that one that stays
    /// hides none that has gone.
    [[nodiscard]] list<list_node>& stalled_by(reason why) noexcept {
        if (depends_on_holders(why)) return stalled[why == reason::weight ? 1 : 0];
        return stalled[why == reason::pause ? 2 : 3];
    }

    /// For a scope that ends. Whatever is still in those lists has started or gone since.
    void forget_stalled() noexcept {
        if (!has_stalled) return;
        unlink(*this);
        for (list<list_node>& each : stalled) {
            while (each.pop_front() != nullptr) continue;
        }
    }

    const limit_values& limits;
    rate_log& log;
    const std::uint8_t depth;
    const bool is_key;
    /// Some list in `stalled` may have members.
    bool has_stalled = false;

    // These count the tasks of child gates too.
    std::size_t queued = 0;
    std::size_t in_backoff = 0;

private:
    // Only the holder of the lock writes it. Other readers want the number, so it orders nothing.
    atomic<std::uint64_t> running_{0};

public:
    int128 weight = 0;
    /// 0 unless it is throttled.
    nanoseconds throttled_until = 0;
    /// The sums over the queued tasks, less 1 for each, so that a plain task adds nothing.
    int128 queued_extra_weight = 0;
    int128 queued_extra_cost = 0;
    std::array<list<list_node>, 4> stalled;

private:
    /// Of `most` tasks, the first and as many average ones as fit into `left`.
    [[nodiscard]] std::uint64_t fitting(std::uint64_t most, int128 left,
                                        int128 extra) const noexcept {
        const double average =
            queued == 0 ? 1 : 1 + static_cast<double>(extra) / static_cast<double>(queued);
        if (average <= 0) return most;
        const double count = 1 + static_cast<double>(std::max<int128>(left, 0)) / average;
        return count < static_cast<double>(most) ? static_cast<std::uint64_t>(count) : most;
    }
};

/// What keeps a task from starting.
struct obstacle {
    explicit operator bool() const noexcept { return why != reason::none; }
    bool operator==(const obstacle&) const = default;

    reason why = reason::none;
    scope* where = nullptr;
};

}  // namespace taskgate::detail
