#pragma once

// The model's version of <taskgate/detail/sync.hpp>. Atomics stay the standard ones, because the
// compiler turns each operation on them into a call to the model: see model/hooks.cpp.

#include <array>
#include <atomic>
#include <cstdint>

#include "model/simulation.hpp"

namespace taskgate::detail {

using race::park, race::unpark, race::yield;
using std::atomic;

inline constexpr auto relaxed = std::memory_order::relaxed, acquire = std::memory_order::acquire,
                      release = std::memory_order::release, acq_rel = std::memory_order::acq_rel;

/// All modelled threads share one real thread, and so its `thread_local` data.
template <class T>
T& per_thread() noexcept {
    static constinit std::array<T, race::max_threads> instances{};
    return instances[race::this_thread()];
}

}  // namespace taskgate::detail
