#pragma once

// What the files that several systems share ask of the file for one system or processor,
// and what those files share.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>

#include "environment.hpp"

namespace taskgate::detail::platform::native {

/// The flag that has `mmap` supply the pages at once, or 0.
extern const int map_eagerly;
void name_this_thread(const std::string& name) noexcept;
/// In the child of a fork: drops what was cached of the parent.
void forget_the_parent() noexcept;

[[nodiscard]] std::uint64_t floating_point_mode() noexcept;
void set_floating_point_mode(std::uint64_t mode) noexcept;

/// What `start_thread` says when it fails.
[[nodiscard]] inline std::string thread_refusal(std::size_t stack_size) {
    return "taskgate: cannot start a thread" +
           (stack_size == 0 ? "" : " with a stack_size of " + std::to_string(stack_size));
}

/// Is `frame` in the last MiB of a stack, or in the last half of a small one? The difference is
/// unsigned, so a fiber's stack elsewhere in memory does not count.
[[nodiscard]] inline bool is_in_reserve(const void* frame, std::uintptr_t lowest,
                                        std::size_t size) noexcept {
    constexpr std::size_t reserve = std::size_t{1} << 20;
    return reinterpret_cast<std::uintptr_t>(frame) - lowest < std::min(size / 2, reserve);
}

/// The CPUs in `environment`, but at least 1 and at most `quota`.
[[nodiscard]] inline std::size_t cpus_within(const thread_environment& environment,
                                             std::size_t quota) noexcept {
    std::size_t count = 0;
    for (const std::uint64_t word : environment.affinity) {
        if (word != 0) count += static_cast<std::size_t>(std::popcount(word));
    }
    return std::max<std::size_t>(std::min(count, quota), 1);
}

}  // namespace taskgate::detail::platform::native
