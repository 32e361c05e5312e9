// Clocks and sleep on Windows.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>

#include <taskgate/detail/sync.hpp>

#include "clock.hpp"
#include "process.hpp"
#include "thread.hpp"
#include "windows_api.hpp"

namespace taskgate::detail {
namespace {

/// `WaitOnAddress` times out only at a tick of the system, by default each 15.6 ms, and a faster
/// tick would cost the whole machine power. So a thread that needs precision sleeps on a
/// high-resolution timer instead, and on an event that `unpark` sets. There is room for one.
class precise_sleep {
public:
    /// The handles are never closed, so that static gates can use them in any order.
    bool prepare() noexcept {
        [[maybe_unused]] static const bool has_tried = [this] {
            constexpr DWORD high_resolution = 2;  // older SDKs lack its name
            handles_ = {
                CreateEventW(nullptr, FALSE, FALSE, nullptr),
                CreateWaitableTimerExW(nullptr, nullptr, high_resolution, TIMER_ALL_ACCESS)};
            return true;
        }();
        return handles_[event] != nullptr && handles_[timer] != nullptr;
    }

    /// False if the caller must sleep in some other way.
    bool try_park(const atomic<std::uint32_t>& word, std::uint32_t expected,
                  nanoseconds span) noexcept {
        const void* vacant = nullptr;
        if (!parked_on_.compare_exchange_strong(vacant, &word)) return false;
        std::atomic_thread_fence(std::memory_order_seq_cst);
        LARGE_INTEGER due{};
        due.QuadPart = -(span / 100 + 1);  // negative means from now
        const bool is_set =
            SetWaitableTimer(handles_[timer], &due, 0, nullptr, nullptr, FALSE) != 0;
        if (is_set && word.load(relaxed) == expected) {
            WaitForMultipleObjects(2, handles_.data(), FALSE, INFINITE);
        }
        parked_on_.store(nullptr, release);
        return is_set;
    }

    void unpark(const void* word) noexcept {
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (parked_on_.load(acquire) == word) SetEvent(handles_[event]);
    }

private:
    static constexpr std::size_t event = 0;
    static constexpr std::size_t timer = 1;

    std::array<HANDLE, 2> handles_{};
    // Setting it releases `handles_`, and takes them. By the two fences, either the sleeper sees
    // the word's change or the waker sees the sleeper.
    std::atomic<const void*> parked_on_{nullptr};
};

constinit precise_sleep precise;

struct sleep_habit {
    bool is_precise = false;
};

DWORD milliseconds_for(nanoseconds span) noexcept {
    return static_cast<DWORD>(std::min<nanoseconds>((span - 1) / millisecond + 1, INFINITE - 1));
}

}  // namespace

nanoseconds now() noexcept {
    return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

// The cheaper clocks of Windows drift against the steady one, so this only ticks like them.
nanoseconds coarse_now() noexcept {
    constexpr nanoseconds tick = 4 * millisecond;
    return now() / tick * tick;
}

void park(const atomic<std::uint32_t>& word, std::uint32_t expected,
          nanoseconds deadline) noexcept {
    if (platform::other_threads_were_killed()) {
        platform::abort_with("a DLL waits for a thread that ended with the process");
    }
    DWORD patience = INFINITE;
    if (deadline != never) {
        const nanoseconds span = deadline - now();
        if (span <= 0) return;
        if (per_thread<sleep_habit>().is_precise && precise.try_park(word, expected, span)) return;
        patience = milliseconds_for(span);
    }
    WaitOnAddress(const_cast<atomic<std::uint32_t>*>(&word), &expected, sizeof expected, patience);
}

void unpark(const atomic<std::uint32_t>* word, int threads) noexcept {
    void* const address = const_cast<atomic<std::uint32_t>*>(word);
    threads == 1 ? WakeByAddressSingle(address) : WakeByAddressAll(address);
    precise.unpark(word);
}

void yield() noexcept { SwitchToThread(); }

void platform::use_precise_timers() noexcept {
    per_thread<sleep_habit>().is_precise = precise.prepare();
}

}  // namespace taskgate::detail
