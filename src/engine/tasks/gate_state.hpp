#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <taskgate/detail/sync.hpp>
#include <taskgate/observer.hpp>

#include "../limits/adaptive_limit.hpp"
#include "../limits/queue_bound.hpp"
#include "../queue/gate_node.hpp"
#include "reporter.hpp"

namespace taskgate::detail {

class scheduler;
struct wait;

[[nodiscard]] rate_values values_of(const rate_limit& rate) noexcept;

/// One gate. A root and all its descendants share one scheduler, and its lock.
struct gate_state : gate_node {
    /// Takes the name, `on_error` and the observer out of `options`.
    gate_state(scheduler& its_tree, gate_state* its_parent, gate_options& options);

    [[nodiscard]] gate_state* parent_gate() const noexcept {
        return static_cast<gate_state*>(parent);
    }
    /// Calls `visit(gate_state&)` for this gate and each ancestor.
    template <class Visit>
    void for_each_level(Visit visit) {
        for (gate_state* gate = this; gate != nullptr; gate = gate->parent_gate()) visit(*gate);
    }

    [[nodiscard]] std::size_t pending() const noexcept { return queued + in_backoff; }
    [[nodiscard]] bool is_idle() const noexcept {
        return pending() == 0 && running() == 0 && settling == 0;
    }
    /// Idle, but for permits and requests for them.
    [[nodiscard]] bool has_drained() const noexcept {
        return pending() == permit_requests && running() == permits_held && settling == 0;
    }
    /// Its starts are timed, for a rate, for turns or to adapt its limit.
    [[nodiscard]] bool needs_clock() const noexcept {
        return own.rate.is_limited() || per_key.rate.is_limited() || is_fair || adaptive ||
               !children.empty();
    }
    /// The most that `concurrency` can be until it is set again.
    [[nodiscard]] std::uint64_t highest_concurrency() const noexcept {
        return adaptive ? adaptive_ceiling : own.concurrency;
    }
    void set_concurrency(std::uint64_t limit) noexcept;

    // What submitters read without the lock. It seldom changes.

    alignas(64) scheduler& tree;
    /// The fork count of the process in which the gate works.
    unsigned process;
    const bool every_task_has_extras;
    const bool needs_fine_stamps;
    /// Set only for a root.
    const bool runs_on_arena;
    // These are written under the lock, where a submitter that must be sure looks again. So they
    // order nothing.
    /// The gate is closed or bounds its queue, or is a child, whose ancestors may.
    atomic<bool> checks_submitters;
    atomic<bool> is_closed{false};
    atomic<std::uint64_t> per_key_pending;
    detail::reporter reporter;

    // What submitters write.

    /// The handle, groups, permits and children each have one, as has a busy scheduler of its root.
    /// Dropping one releases its holder's work to whoever deletes.
    alignas(64) atomic<std::size_t> references{1};
    queue_bound places;

    // The rest is under the lock. The counts include child gates.

    std::uint64_t submitted = 0;
    std::array<std::uint64_t, 4> ended{};  // by outcome
    /// Tasks that neither wait nor run, and whose results are still to be handed over.
    std::size_t settling = 0;
    std::size_t permit_requests = 0;
    std::size_t permits_held = 0;
    /// Only of a child: its own tasks that are still to be settled without running.
    list<task_extras> rejected;
    list<wait> idle_waits;
    list<wait> blocked_producers;
    list_hook<gate_state> in_changed{*this};
    /// For an abandoned gate. It leaves the lock's care with the thread that will release it.
    list_hook<gate_state> in_drained{*this};

    std::unique_ptr<adaptive_limit> adaptive;
    std::uint64_t adaptive_ceiling = 0;
    /// What the observer was given.
    std::shared_ptr<const observed_gate> observed;
    /// Its handle is gone, or is waiting for it to drain.
    bool is_abandoned = false;
    /// An abandoned child keeps its handle's reference until it has drained.
    bool owns_itself = false;
    /// It keeps the inbox closed until it is deleted.
    bool closes_inbox = false;
};

[[nodiscard]] inline gate_state& gate_of(const claim& held) noexcept {
    return static_cast<gate_state&>(*held.gate);
}

}  // namespace taskgate::detail
