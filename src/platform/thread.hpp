#pragma once

// Starting threads, and asking about them. <taskgate/detail/sync.hpp> has parking and yielding.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace taskgate::detail::platform {

enum class thread_handle : std::uintptr_t {};

/// The thread begins with its asynchronous signals blocked. A `stack_size` of 0 means at least
/// 8 MiB and the process's finite limit. Throws `std::system_error` that names the cause.
[[nodiscard]] thread_handle start_thread(const std::string& name, std::size_t stack_size,
                                         std::function<void()> body);
void join(thread_handle thread) noexcept;
void detach(thread_handle thread) noexcept;

/// The number that debuggers show.
using thread_id = std::uint64_t;
[[nodiscard]] thread_id this_thread_id() noexcept;
/// Does the thread run or wait for a CPU, rather than for an event?
[[nodiscard]] bool is_runnable(thread_id thread) noexcept;
[[nodiscard]] bool stack_is_low() noexcept;
/// Asks that the calling thread's timed sleeps end on time.
void use_precise_timers() noexcept;
/// Lets the CPU idle for some tens of nanoseconds, `times` over.
void relax(int times = 1) noexcept;

/// Has `cleanup(data)` run when the calling thread ends, as late as the system allows. All
/// callers pass the same `cleanup`, one at a time. False on failure, or if it is too late.
[[nodiscard]] bool call_at_thread_exit(void (*cleanup)(void*), void* data) noexcept;

/// Replaces the calling thread's chain of exceptions that are being handled, and returns the old
/// one. The runtime aborts if a thread's exit is caught while the chain is not null.
void* exchange_caught_exceptions(void* newest) noexcept;
/// For a `catch (...)` around user code. If that called `pthread_exit` or was cancelled, this stops
/// the unwinding there, which would otherwise abort the process, and returns true.
[[nodiscard]] bool intercept_thread_exit() noexcept;
/// Calls `body`. If that ends its thread and cannot be intercepted, this aborts with a message.
void run_or_abort(const std::function<void()>& body);
/// Unwinds now if the thread has been cancelled, so that the next task is not hit instead.
void test_cancellation();
/// The thread was told to end, and so should as soon as it can.
[[nodiscard]] bool thread_must_end() noexcept;

}  // namespace taskgate::detail::platform
