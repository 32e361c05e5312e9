#include "timer.hpp"

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <new>

#include "../platform/environment.hpp"
#include "../platform/thread.hpp"
#include "mutex.hpp"

namespace taskgate::detail::timer {
namespace {

struct timer_state {
    mutex guard;
    heap<alarm, nanoseconds> alarms;
    const alarm* ringing = nullptr;
    parker* asleep = nullptr;
    nanoseconds wakes_at = never;
    nanoseconds stays_until = 0;
    std::size_t holds = 0;
    /// Counts the threads that were started. Only the latest is in charge.
    std::size_t generation = 0;
    int rank = 0;
    bool has_thread = false;
};

// It has no destructor to run, so it serves static gates in any order of destruction.
constinit timer_state state;

using held_lock = std::unique_lock<mutex>;

void sleep_until_next(held_lock& lock, nanoseconds time) noexcept {
    parker me;
    state.asleep = &me;
    // An alarm that was cancelled is often set again at once, which then costs no wake-up.
    if (state.wakes_at <= time) state.wakes_at = never;
    if (const alarm* next = state.alarms.top())
        state.wakes_at = std::min(state.wakes_at, next->key);
    if (state.stays_until > time) state.wakes_at = std::min(state.wakes_at, state.stays_until);
    const nanoseconds deadline = state.wakes_at;
    lock.unlock();
    me.sleep(deadline, 0);
    lock.lock();
    if (state.asleep == &me) state.asleep = nullptr;
}

void keep_time(std::size_t generation) noexcept {
    platform::use_precise_timers();
    platform::use_process_affinity();
    held_lock lock{state.guard};
    while (state.generation == generation) {
        alarm* next = state.alarms.top();
        const nanoseconds time = now();
        if (state.ringing != nullptr) {  // the thread before this one has not finished
            lock.unlock();
            yield();
            lock.lock();
        } else if (next != nullptr && next->key <= time) {
            state.alarms.erase(*next);
            state.ringing = next;
            lock.unlock();
            next->ring();
            lock.lock();
            state.ringing = nullptr;
        } else if (state.holds > 0 || next != nullptr || time < state.stays_until) {
            sleep_until_next(lock, time);
        } else {
            state.has_thread = false;
            return;
        }
    }
}

parker::address wake_thread() noexcept {
    return state.asleep != nullptr ? state.asleep->wake() : nullptr;
}

void start_new_thread() {
    const std::size_t generation = state.generation + 1;
    platform::detach(
        platform::start_thread("taskgate-timer", 0, [generation] { keep_time(generation); }));
    parker::signal(wake_thread());
    state.generation = generation;
    state.rank = rank_of(platform::current_priority());
    state.has_thread = true;
    state.stays_until = now() + idle_thread_lifetime;
}

void try_start_new_thread() noexcept {
    try {
        start_new_thread();
    } catch (...) {  // Ignored: a verb that needs the timer asks again, and tells its caller
    }
}

void try_to_have_rank(int rank) noexcept {
    if (!state.has_thread || state.rank < rank) try_start_new_thread();
}

bool set_under_lock(alarm& which, nanoseconds when, parker::address& parked) noexcept {
    if (!state.has_thread) return false;
    state.alarms.erase(which);
    which.key = when;
    state.alarms.push(which);
    if (when < state.wakes_at) {
        state.wakes_at = when;
        parked = wake_thread();
    }
    return true;
}

}  // namespace

void start() {
    const std::lock_guard lock{state.guard};
    if (!state.has_thread) start_new_thread();
    state.stays_until = now() + idle_thread_lifetime;
}

void start_at_rank(int rank) noexcept {
    const std::lock_guard lock{state.guard};
    try_to_have_rank(rank);
    state.stays_until = now() + idle_thread_lifetime;
}

void hold() noexcept {
    const std::lock_guard lock{state.guard};
    ++state.holds;
}

void hold_at_rank(int rank) noexcept {
    const std::lock_guard lock{state.guard};
    ++state.holds;
    try_to_have_rank(rank);
}

void let_go() noexcept {
    held_lock lock{state.guard};
    if (--state.holds > 0) return;
    state.stays_until = now() + idle_thread_lifetime;
    if (state.wakes_at <= state.stays_until) return;
    state.wakes_at = state.stays_until;
    const parker::address parked = wake_thread();
    lock.unlock();
    parker::signal(parked);
}

bool set(alarm& which, nanoseconds when) noexcept {
    parker::address parked = nullptr;
    held_lock lock{state.guard};
    const bool is_set = set_under_lock(which, when, parked);
    lock.unlock();
    parker::signal(parked);
    return is_set;
}

bool start_and_set(alarm& which, nanoseconds when) noexcept {
    parker::address parked = nullptr;
    const bool is_set = start_and_set(which, when, parked);
    parker::signal(parked);
    return is_set;
}

bool start_and_set(alarm& which, nanoseconds when, parker::address& parked) noexcept {
    const std::lock_guard lock{state.guard};
    if (!state.has_thread) try_start_new_thread();
    return set_under_lock(which, when, parked);
}

void cancel(alarm& which) noexcept {
    const std::lock_guard lock{state.guard};
    state.alarms.erase(which);
}

void silence(alarm& which) noexcept {
    held_lock lock{state.guard};
    for (state.alarms.erase(which); state.ringing == &which; state.alarms.erase(which)) {
        lock.unlock();
        yield();
        lock.lock();
    }
}

void start_over() noexcept {
    // A thread that is gone may hold the lock. Trying it still orders this after all that finished.
    state.guard.try_lock();
    new (&state) timer_state;
}

}  // namespace taskgate::detail::timer
