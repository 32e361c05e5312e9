#pragma once

// The engine's only way to atomics, parking and per-thread data. A model checker names its own
// version of this file in TASKGATE_SYNC_HEADER and so runs the production code.

#ifdef TASKGATE_SYNC_HEADER
#include TASKGATE_SYNC_HEADER
#else

#include <atomic>
#include <cstdint>

namespace taskgate::detail {

template <class T>
using atomic = std::atomic<T>;

inline constexpr auto relaxed = std::memory_order_relaxed;
inline constexpr auto acquire = std::memory_order_acquire;
inline constexpr auto release = std::memory_order_release;
inline constexpr auto acq_rel = std::memory_order_acq_rel;

/// Sleeps while `word` is `expected`, until `deadline` on the steady clock. May return early.
void park(const atomic<std::uint32_t>& word, std::uint32_t expected,
          std::int64_t deadline) noexcept;

/// Wakes up to `threads` that are parked on `word`. Only the address is used, so the word may be
/// gone already.
void unpark(const atomic<std::uint32_t>* word, int threads) noexcept;

/// Gives way to the thread that the caller is waiting for.
void yield() noexcept;

/// `T` is constant-initialised and trivially destructible, so access needs no guard.
template <class T>
T& per_thread() noexcept {
    static constinit thread_local T instance{};
    return instance;
}

}  // namespace taskgate::detail

#endif
