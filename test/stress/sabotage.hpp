#pragma once

// This program has its own versions of some functions of the system. They pass each call on,
// unless a test has told them otherwise.

#include <atomic>
#include <chrono>
#include <limits>

namespace stress {

/// Refuses some of the requests for one resource that the test or the library's threads make.
class shortage {
public:
    static constexpr long for_good = std::numeric_limits<long>::max() / 2;

    /// Refuses `length` requests in a row, from the `nth` on.
    void begin(long nth, long length) noexcept {
        countdown_.store(nth, relaxed);
        length_.store(length, relaxed);
    }
    /// Returns whether anything was refused.
    bool end() noexcept {
        length_.store(0, relaxed);
        return countdown_.exchange(for_good, relaxed) <= 0;
    }

    [[nodiscard]] bool has_refused() const noexcept { return countdown_.load(relaxed) <= 0; }
    bool refuses() noexcept;

private:
    // These must order nothing, or they would hide data races.
    static constexpr auto relaxed = std::memory_order_relaxed;
    std::atomic<long> countdown_{for_good};
    std::atomic<long> length_{0};
};

/// `operator new`, each of the library's blocks, and the slabs from which those are cut. Under
/// ThreadSanitizer, whose runtime defines `operator new` and must see `mmap`, only the blocks.
inline constinit shortage memory_shortage;
inline constinit shortage thread_shortage;

/// What this process adds to the wall clock.
inline constinit std::atomic<std::chrono::seconds> wall_clock_error{};

}  // namespace stress
