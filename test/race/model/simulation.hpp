#pragma once

// Threads, atomics, parking and time, as Relacy models them. One seed decides all that happens.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace race {

/// In one schedule, counting those that have ended.
inline constexpr std::size_t max_threads = 16;
inline constexpr std::int64_t for_ever = std::numeric_limits<std::int64_t>::max();

/// Runs `body` and every thread that it starts to their end. A failure ends the process.
void simulate(void (*body)(), std::uint64_t seed);

/// A number below `limit`.
[[nodiscard]] unsigned pick(unsigned limit) noexcept;
[[nodiscard]] inline bool one_in(unsigned odds) noexcept { return pick(odds) == 0; }

// Threads.

[[nodiscard]] std::size_t this_thread() noexcept;
[[nodiscard]] std::size_t start_thread(void* (*body)(void*), void* argument) noexcept;
void join_thread(std::size_t thread) noexcept;
[[nodiscard]] bool is_parked(std::size_t thread) noexcept;
[[nodiscard]] std::size_t core_count() noexcept;
/// For each thread, how many of its steps happen before the caller's present.
[[nodiscard]] const std::size_t* vector_clock() noexcept;
/// Another thread may run now.
void step() noexcept;
/// Another thread runs now, if one can. It takes a few microseconds.
void yield() noexcept;

// A futex. Waking orders no memory, and a wait may end for no reason.

void park(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
          std::int64_t deadline) noexcept;
void unpark(const std::atomic<std::uint32_t>* word, int threads) noexcept;

// Time, in nanoseconds.

[[nodiscard]] std::int64_t read_clock() noexcept;
/// The next reading is a few microseconds later, so that a polling loop is short.
void spin() noexcept;
/// It is a failure if all threads sleep at once, even if a timeout would end that: so no timer can
/// hide a lost wake-up. A scenario that waits for time to pass must say for how long in all.
void may_idle_for(std::int64_t span) noexcept;

// Atomics.

struct atomic_access {
    const volatile void* address;
    std::size_t size;
    std::memory_order order;
    const void* code;
};

enum class change : std::uint8_t { exchange, add, subtract, bit_and, bit_or };

[[nodiscard]] std::uint64_t load(const atomic_access& access) noexcept;
void store(const atomic_access& access, std::uint64_t value) noexcept;
/// Returns the value before.
std::uint64_t modify(const atomic_access& access, change how, std::uint64_t operand) noexcept;
[[nodiscard]] bool compare_exchange(const atomic_access& access, std::uint64_t& expected,
                                    std::uint64_t desired, std::memory_order on_failure,
                                    bool is_weak) noexcept;

}  // namespace race
