#pragma once

// What posix.cpp asks of linux.cpp, macos.cpp or freebsd.cpp, and what those have in common.

#include <array>
#include <cstddef>
#include <ctime>
#include <span>

#include <pthread.h>

#include "../base/time.hpp"

namespace taskgate::detail::platform::native {

inline constexpr nanoseconds whole_second = 1000 * millisecond;

[[nodiscard]] inline nanoseconds read_clock(clockid_t clock) noexcept {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * whole_second + time.tv_nsec;
}

[[nodiscard]] inline timespec to_timespec(nanoseconds time) noexcept {
    return {time / whole_second, time % whole_second};
}

/// The stack that `attributes` describe. It destroys them.
[[nodiscard]] inline std::span<const char> take_stack(pthread_attr_t& attributes) noexcept {
    void* lowest = nullptr;
    std::size_t size = 0;
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    return {static_cast<const char*>(lowest), size};
}

/// Does a new thread start with the priority and floating-point mode of its starter?
extern const bool threads_inherit_environment;

/// What `process_cpus` remembers.
[[nodiscard]] std::size_t count_process_cpus() noexcept;

/// The calling thread's whole stack. Empty if the system cannot tell.
[[nodiscard]] std::span<const char> own_stack() noexcept;

/// As `pipe`, but neither end blocks or passes to another program.
[[nodiscard]] int open_private_pipe(std::array<int, 2>& ends) noexcept;

/// Can `fstat` tell that two descriptors are the ends of the same pipe?
extern const bool pipe_ends_share_an_inode;

}  // namespace taskgate::detail::platform::native
