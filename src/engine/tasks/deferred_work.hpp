#pragma once

// What a critical section leaves to do, because it runs user code or makes a system call.

#include <array>
#include <cstddef>
#include <exception>
#include <utility>
#include <vector>

#include "../../runtime/parker.hpp"

namespace taskgate::detail {

/// Threads to wake once the lock is free, since the system call takes longer than others spin.
class wake_list {
public:
    [[nodiscard]] bool empty() const noexcept { return count_ == 0; }

    void add(parker::address parked) noexcept {
        if (parked == nullptr) return;
        if (count_ == addresses_.size()) return parker::signal(parked);
        addresses_[count_++] = parked;
    }
    void take_from(wake_list& other) noexcept {
        while (other.count_ > 0) add(other.addresses_[--other.count_]);
    }
    void signal_all() const noexcept {
        for (std::size_t i = 0; i < count_; ++i) parker::signal(addresses_[i]);
    }

private:
    std::size_t count_ = 0;
    std::array<parker::address, 4> addresses_{};
};

struct deferred_work {
    /// `undelivered` does not count, since every unlock delivers it.
    [[nodiscard]] bool empty() const noexcept {
        return wake_ups.empty() && granted_permits.empty() && !has_callbacks() && !needs_review;
    }
    [[nodiscard]] bool has_callbacks() const noexcept {
        return !urgent_callbacks.empty() || has_slow_callbacks() || !drained_gates.empty();
    }
    [[nodiscard]] bool has_slow_callbacks() const noexcept {
        return !callbacks.empty() || !reports.empty();
    }

    // For whoever unlocks next.

    /// A task that has succeeded, and whose delivery runs no user code.
    task* undelivered = nullptr;
    wake_list wake_ups;
    list<task> granted_permits;
    /// The wait graph should look for a deadlock. Its lock cannot be taken under this one.
    bool needs_review = false;

    // For the callback threads. A caller that cancels tasks keeps a list of its own instead.

    /// Running tasks to ask to stop, and permits to hand over. They never wait for the others.
    list<task> urgent_callbacks;
    /// Rejected tasks to settle.
    list<task> callbacks;
    /// For the root's `on_error`.
    std::vector<std::exception_ptr> reports;
    /// Abandoned children to release, which may destroy their `on_error`. Any unlock takes them but
    /// a service thread's.
    list<list_hook<gate_state>> drained_gates;
};

}  // namespace taskgate::detail
