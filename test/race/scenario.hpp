#pragma once

// What scenarios are written with. Their plain variables are checked for races like the engine's,
// so writing one in a task and reading it elsewhere tests the order that the gate promises.

#include <array>
#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <exception>
#include <stop_token>
#include <thread>
#include <utility>

#include <taskgate/gate.hpp>
#include <taskgate/group.hpp>

#include "catalogue.hpp"
#include "model/report.hpp"
#include "model/simulation.hpp"

namespace race {

using namespace std::chrono_literals;
using taskgate::future, taskgate::gate, taskgate::group, taskgate::permit;

inline void expect(bool holds, const char* promise) {
    if (!holds) fail(promise);
}

inline void may_idle_for(std::chrono::nanoseconds span) { may_idle_for(span.count()); }

[[nodiscard]] bool is_timer_thread() noexcept;

/// A limit of 1 or 2.
inline unsigned small_limit() { return 1 + pick(2); }

/// Runs the first here and each other on a thread of its own.
template <class First, class... Others>
void together(First first, Others... others) {
    std::array<std::thread, sizeof...(others)> threads{std::thread{others}...};
    first();
    for (std::thread& each : threads) each.join();
}

/// It orders nothing, so counting cannot make up for an order that the gate lacks.
class counter {
public:
    /// Returns the new count.
    unsigned add(int amount = 1) {
        return static_cast<unsigned>(count_.fetch_add(amount, std::memory_order_relaxed) + amount);
    }
    [[nodiscard]] unsigned read() { return add(0); }

private:
    std::atomic<int> count_{0};
};

/// Lets threads go on once it has been counted down to zero.
class latch {
public:
    explicit latch(std::uint32_t count = 1) : left_{count} {}

    void count_down() {
        if (left_.fetch_sub(1, std::memory_order_acq_rel) == 1) unpark(&left_, INT_MAX);
    }
    void wait() const {
        while (const std::uint32_t left = left_.load(std::memory_order_acquire)) {
            park(left_, left, for_ever);
        }
    }
    void meet() {
        count_down();
        wait();
    }

private:
    std::atomic<std::uint32_t> left_;
};

inline void sleep_for(std::chrono::nanoseconds span) {
    const std::atomic<std::uint32_t> nothing{1};
    for (const std::int64_t end = read_clock() + span.count(); read_clock() < end;) {
        park(nothing, 1, end);
    }
}

/// Makes tasks, and checks that each ends once and that no more than `limit` run at a time.
class ledger {
public:
    explicit ledger(unsigned limit) : limit_{limit} {}
    ledger(const ledger&) = delete;
    ledger& operator=(const ledger&) = delete;
    ~ledger() { expect(alive() == 0, "every callable is destroyed once"); }

    class task {
    public:
        explicit task(ledger& book) : book_{&book} { book.alive_.add(); }
        task(task&& other) noexcept : book_{std::exchange(other.book_, nullptr)} {}
        ~task() {
            if (book_ != nullptr) book_->alive_.add(-1);
        }

        int operator()() {
            expect(!std::exchange(has_run_, true), "a task runs once");
            book_->use_slot();
            return result;
        }

    private:
        ledger* book_;
        bool has_run_ = false;
    };

    static constexpr int result = 42;

    [[nodiscard]] task work() { return task{*this}; }
    [[nodiscard]] unsigned ran() { return ran_.read(); }
    [[nodiscard]] unsigned alive() { return alive_.read(); }

    /// What a task or the holder of a permit does.
    void use_slot() {
        expect(running_.add() <= limit_, "no more tasks run than the limit");
        if (limit_ == 1) ++seen_by_the_next_;
        if (one_in(4)) yield();
        ran_.add();
        running_.add(-1);
    }

private:
    const unsigned limit_;
    counter running_;
    counter ran_;
    counter alive_;
    int seen_by_the_next_ = 0;
};

/// A task that ends only when it is asked to.
inline int wait_for_stop(const std::stop_token& stop) {
    latch asked;
    const std::stop_callback on_stop{stop, [&] { asked.count_down(); }};
    asked.wait();
    return ledger::result;
}

struct failure : std::exception {};

/// Any other exception ends the program, which fails the schedule.
template <class Error, class Action>
bool throws(Action action) {
    try {
        action();
        return false;
    } catch (const Error&) {
        return true;
    }
}

/// True if the task gave its result, and false if it settled with `Error`.
template <class Error = taskgate::cancelled, class Future>
bool succeeds(Future&& answer) {
    return !throws<Error>([&] { expect(answer.get() == ledger::result, "the result arrives"); });
}

/// Waits until the gate is idle, and checks its books.
inline taskgate::gate_stats settle(const gate& limit) {
    limit.wait_idle();
    const taskgate::gate_stats stats = limit.stats();
    expect(stats.active == 0 && stats.pending == 0, "an idle gate holds nothing");
    expect(stats.succeeded + stats.failed + stats.cancelled + stats.expired == stats.submitted,
           "every task settles once");
    return stats;
}

}  // namespace race
