#pragma once

// What a failure prints: its cause, each thread's calls, the last steps, and how to replay it.

#include <cstdint>
#include <initializer_list>

namespace race {

/// Names the schedule that runs next. A `replay` prints all of its steps if it fails.
void announce(const char* program, const char* scenario, std::uint64_t seed, bool replay);

/// Records a step of the running thread. `code` may be null.
void note(const char* action, const volatile void* address, std::uint64_t value,
          const void* code) noexcept;
void enter_function(const void* caller) noexcept;
void leave_function() noexcept;

/// Ends the process. `code` holds the instructions that were involved, the latest first.
[[noreturn]] void fail(const char* what, std::initializer_list<const void*> code = {}) noexcept;

}  // namespace race
