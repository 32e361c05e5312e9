#pragma once

namespace taskgate::detail::platform {

#ifdef _WIN32
/// Windows has no fork.
inline constexpr unsigned fork_count = 0;
/// A process that ends kills its other threads before the static objects of its DLLs are destroyed.
/// No task can run from then on, and locks may be held for ever.
[[nodiscard]] bool other_threads_were_killed() noexcept;
#else
/// How many forks lie between the first process and this one. It changes only while a child has
/// one thread, so it needs no atomic.
extern unsigned fork_count;
/// Threads go on until the last static object has been destroyed.
[[nodiscard]] constexpr bool other_threads_were_killed() noexcept { return false; }
#endif

/// Forks count from the first call.
void count_forks() noexcept;

struct fork_handlers {
    void (*before)() noexcept;
    void (*in_parent)() noexcept;
    /// `fork_count` has gone up by then.
    void (*in_child)() noexcept;
};
/// False on failure.
bool add_fork_handlers(const fork_handlers& handlers) noexcept;

/// Keeps the library's code loaded from now on: its threads outlive their gates for a moment.
void pin_library() noexcept;

}  // namespace taskgate::detail::platform
