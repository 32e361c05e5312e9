#pragma once

// Decides which thread takes the next step, and when timeouts end.
//
// Relacy's own random scheduler draws a thread at each step, so it almost never holds one back for
// a hundred steps, which is what most races here need. This one runs the thread of the highest
// priority and now and then draws that priority anew. How often is up to the seed.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>

#include <cxxabi.h>

#include <relacy/relacy.hpp>
// Relacy redefines these for the code under test, which never sees its headers.
#undef new
#undef delete
#undef malloc
#undef calloc
#undef realloc
#undef free
#undef errno

#include "memory.hpp"
#include "report.hpp"
#include "simulation.hpp"

namespace race {

inline constexpr auto thread_count = static_cast<rl::thread_id_t>(max_threads);

/// The Itanium ABI's `__cxa_eh_globals`, of which each modelled thread needs its own.
struct exception_state {
    void* being_handled = nullptr;
    unsigned uncaught = 0;
};

struct modelled_thread {
    std::int64_t priority = 0;
    const std::atomic<std::uint32_t>* parked_on = nullptr;
    std::int64_t wakes_at = for_ever;
    exception_state exceptions;
    rl::win_waitable_object* end = nullptr;
    void* (*body)(void*) = nullptr;
    void* argument = nullptr;
};

/// All that starts afresh with each seed.
struct schedule {
    explicit schedule(std::uint64_t seed) : random{seed} {}

    template <class T, class... Others>
    T one_of(T first, Others... others) {
        return std::array<T, 1 + sizeof...(others)>{first, others...}[pick(1 + sizeof...(others))];
    }
    unsigned pick(unsigned limit) { return static_cast<unsigned>(random() % limit); }
    std::int64_t draw_priority() { return pick(1U << 30); }

    std::mt19937_64 random;
    const unsigned switch_odds = one_of(1U, 2U, 4U, 16U, 64U, 256U);
    /// In a stall the next timeout ends while threads are in the middle of something.
    const unsigned stall_odds = one_of(16U, 64U, 256U);
    unsigned stalls_left = one_of(0U, 0U, 1U, 3U);
    const std::size_t cores = one_of(1U, 2U, 4U);
    /// What each reading adds to the clock.
    const std::int64_t tick = one_of(1, 20, 1000);

    std::int64_t clock = 1'000'000'000;
    bool is_spinning = false;
    std::int64_t idle_allowance = 0;
    std::int64_t lowest_priority = 0;
    std::size_t running = 0;
    std::array<modelled_thread, max_threads> threads;
};

inline schedule* current = nullptr;

class scheduler : public rl::scheduler<scheduler, rl::scheduler_thread_info, thread_count> {
    using base = rl::scheduler<scheduler, rl::scheduler_thread_info, thread_count>;

public:
    struct task_t {};
    using base::base;

    static rl::thread_id_t iteration_begin_impl() { return 0; }
    static rl::iteration_t iteration_count_impl() { return 1; }
    static void on_thread_block(rl::thread_id_t /*thread*/, bool /*yields*/) {}
    static unsigned rand_impl(unsigned limit, rl::sched_type /*purpose*/) { return pick(limit); }

    rl::thread_id_t schedule_impl(rl::unpark_reason& /*reason*/, unsigned yields) {
        modelled_thread& last = current->threads[current->running];
        if (yields != 0 && thread_->state_ == rl::thread_state_running) {
            last.priority = --current->lowest_priority;
        } else if (yields != 0 || one_in(current->switch_odds)) {
            last.priority = current->draw_priority();
        }
        if (timed_thread_count_ > 0) end_timeouts();

        const rl::thread_id_t next = *std::ranges::max_element(
            running_threads, {}, [](rl::thread_id_t thread) { return about(thread).priority; });
        if (next != thread_->index_) switch_to(next);
        return next;
    }

private:
    /// Long enough for an idle thread to end. A scenario puts what must not happen further off.
    static constexpr std::int64_t longest_stall = 3'000'000'000;

    static modelled_thread& about(rl::thread_id_t thread) {
        return current->threads[static_cast<std::size_t>(thread)];
    }

    void wake(rl::thread_id_t thread) {
        about(thread).parked_on = nullptr;
        unpark_thread(thread);
    }

    /// The library's mutex may miss a sleeper on purpose, and leave it to its timeout. So a timed
    /// wait on a word of 0, a free lock, ends before any time passes. No other wait is excused.
    bool wake_at_a_free_lock() {
        for (int i = 0; i < timed_thread_count_; ++i) {
            const rl::thread_id_t thread = timed_threads_[i]->index_;
            if (about(thread).parked_on->load(std::memory_order::relaxed) != 0) continue;
            wake(thread);
            return true;
        }
        return false;
    }

    void end_timeouts() {
        if (running_threads_count == 0 && wake_at_a_free_lock()) return;
        std::int64_t first = for_ever;
        for (int i = 0; i < timed_thread_count_; ++i) {
            first = std::min(first, about(timed_threads_[i]->index_).wakes_at);
        }
        if (first > current->clock && !skips_ahead(first - current->clock)) return;
        current->clock = std::max(current->clock, first);

        for (int i = timed_thread_count_ - 1; i >= 0; --i) {
            const rl::thread_id_t thread = timed_threads_[i]->index_;
            if (about(thread).wakes_at <= current->clock) wake(thread);
        }
    }

    bool skips_ahead(std::int64_t span) {
        if (running_threads_count == 0) {
            current->idle_allowance -= span;
            if (current->idle_allowance < 0) fail("lost wake-up: only a timeout could go on");
            return true;
        }
        if (current->stalls_left == 0 || span > longest_stall || !one_in(current->stall_odds)) {
            return false;
        }
        --current->stalls_left;
        return true;
    }

    static void switch_to(rl::thread_id_t next) {
        auto& exceptions = *reinterpret_cast<exception_state*>(abi::__cxa_get_globals());
        current->threads[current->running].exceptions = exceptions;
        exceptions = about(next).exceptions;
        current->running = static_cast<std::size_t>(next);
    }
};

}  // namespace race
