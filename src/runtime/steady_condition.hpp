#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <limits>
#include <mutex>

#include <taskgate/detail/sync.hpp>

#include "../platform/clock.hpp"

namespace taskgate::detail {

/// A condition variable whose timeouts follow the steady clock. A libstdc++ that was configured
/// without `pthread_cond_clockwait` converts them to the wall clock, which can be set back, and
/// overflows on a distant deadline.
class steady_condition {
public:
    /// Returns the last result of `is_done`.
    bool wait_for(std::unique_lock<std::mutex>& lock, std::chrono::nanoseconds timeout,
                  std::predicate auto is_done) {
        const nanoseconds deadline = deadline_after(timeout.count());
        while (!is_done()) {
            if (now() >= deadline) return false;
            const std::uint32_t observed = generation_.load(relaxed);
            lock.unlock();
            park(generation_, observed, deadline);
            lock.lock();
        }
        return true;
    }

    void wait(std::unique_lock<std::mutex>& lock, std::predicate auto is_done) {
        wait_for(lock, std::chrono::nanoseconds::max(), is_done);
    }

    /// The state that the predicates read must have been changed under the waiters' mutex.
    void notify_all() noexcept {
        generation_.fetch_add(1, relaxed);
        unpark(&generation_, std::numeric_limits<int>::max());
    }

private:
    // It orders nothing: the mutex does. A change makes a `park` that has not begun return at once.
    atomic<std::uint32_t> generation_{0};
};

}  // namespace taskgate::detail
