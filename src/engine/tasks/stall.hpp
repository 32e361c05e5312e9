#pragma once

#include "../queue/gate_node.hpp"

namespace taskgate::detail {

struct wait;

/// Awaited work that cannot start, in the list of the scope that holds it back. So a release looks
/// only at the waiters that it concerns.
struct stall : list_node {
    stall() = default;
    stall(const stall&) = delete;
    stall& operator=(const stall&) = delete;
    ~stall() { unlink(*this); }

    void join(const obstacle& by, const demand& of_work, const loan& from_waiters) noexcept {
        held_by = by;
        asked = of_work;
        lent = from_waiters;
        by.where->stalled_by(by.why).push_back(*this);
        by.where->has_stalled = true;
    }

    [[nodiscard]] bool is_held_back() const noexcept {
        const auto [why, where] = held_by;
        if (why == reason::pause) return static_cast<const gate_node*>(where)->is_paused;
        return where->obstacle_for(asked, lent) == why;
    }

    obstacle held_by;
    demand asked;
    loan lent;
    /// Null if this is a `members_of_key`.
    wait* waiter = nullptr;
};

}  // namespace taskgate::detail
