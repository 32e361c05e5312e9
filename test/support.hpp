#pragma once

// What the tests share. Waits need no timeout of their own: the watchdog ends a test that hangs.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <future>
#include <iterator>
#include <limits>
#include <memory>
#include <mutex>
#include <numeric>
#include <ostream>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <taskgate/gate.hpp>
#include <taskgate/get_all.hpp>
#include <taskgate/group.hpp>

#include "emulator.hpp"
#include "sanitizers.hpp"

namespace support {

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using taskgate::gate;

/// Every distinct callable instantiates a task type, so the helpers all return this one.
using job = std::function<void()>;

#ifdef TASKGATE_TEST_SANITIZED
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

#ifdef __OPTIMIZE__
inline constexpr bool optimized = true;
#else
inline constexpr bool optimized = false;
#endif

// Which waits for a `std::future` the gate sees: all, or only those for a child of a task.
#if defined(TASKGATE_PLAIN_FUTURES) || !(defined(__GLIBCXX__) || defined(_LIBCPP_VERSION))
inline constexpr bool gate_sees_std_waits = false, gate_sees_all_std_waits = false;
#elif defined(__GLIBCXX__)
inline constexpr bool gate_sees_std_waits = true, gate_sees_all_std_waits = true;
#else
inline constexpr bool gate_sees_std_waits = true, gate_sees_all_std_waits = false;
#endif

/// A number of repetitions, cut down in slow builds.
constexpr int scaled(int full) { return std::max(1, sanitized || !optimized ? full / 20 : full); }

/// Aborts a test that does not end, and names it.
class watchdog final : public doctest::IReporter {
public:
    explicit watchdog(const doctest::ContextOptions& /*options*/) {}

    void test_case_start(const doctest::TestCaseData& test) override {
        thread_ = std::jthread{watch, std::ref(ending_), test.m_name};
    }
    void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override { thread_ = {}; }

    void report_query(const doctest::QueryData& /*query*/) override {}
    void test_run_start() override {}
    void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
    void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
    void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
    void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData& /*assertion*/) override {}
    void log_message(const doctest::MessageData& /*message*/) override {}
    void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}

private:
    static void watch(std::stop_token ended, std::condition_variable_any& ending,
                      const char* test) {
        std::mutex mutex;
        std::unique_lock lock{mutex};
        ending.wait_for(lock, ended, 60s, [] { return false; });
        if (ended.stop_requested()) return;
        std::fprintf(stderr, "This test hangs: %s\n", test);
        std::fflush(stdout);
        std::signal(SIGABRT, SIG_DFL);  // doctest's handler would have this thread join itself
        std::abort();
    }

    // Making it allocates, which the thread must not: a test may have capped memory by then.
    std::condition_variable_any ending_;
    std::jthread thread_;
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): doctest needs it before main
inline const int watchdog_registered = doctest::registerReporter<watchdog>("watchdog", 0, false);

/// Unlike `std::latch`, it may be counted past zero.
class latch {
public:
    explicit latch(int count = 1) : count_{count} {}

    void count_down() {
        const std::lock_guard lock{mutex_};  // held while notifying, so a waiter may destroy this
        if (--count_ == 0) opened_.notify_all();
    }
    void wait() {
        std::unique_lock lock{mutex_};
        opened_.wait(lock, [this] { return count_ <= 0; });
    }
    void arrive_and_wait() {
        count_down();
        wait();
    }

    /// A task that ends only when `count` of them run at once.
    job meeting() {
        return [this] { arrive_and_wait(); };
    }

private:
    std::mutex mutex_;
    std::condition_variable opened_;
    int count_;
};

/// Keeps `tasks` tasks running from its construction until it is released or destroyed.
class blocker {
public:
    template <class Verbs>
    explicit blocker(const Verbs& where, int tasks = 1) {
        const auto started = std::make_shared<latch>(tasks);
        const job hold = [started, released = released_] {
            started->count_down();
            released->wait();
        };
        for (int i = 0; i < tasks; ++i) where.post(hold);
        started->wait();
    }
    blocker(const blocker&) = delete;
    blocker& operator=(const blocker&) = delete;
    ~blocker() { release(); }

    void release() { released_->count_down(); }

private:
    std::shared_ptr<latch> released_ = std::make_shared<latch>();
};

/// Remembers the most that was ever held at once.
class gauge {
public:
    void add(long amount) {
        const long level = level_ += amount;
        long peak = peak_;
        while (level > peak && !peak_.compare_exchange_weak(peak, level)) continue;
    }
    /// Holds `amount` for long enough that others can overlap.
    void visit(long amount = 1) {
        add(amount);
        std::this_thread::yield();
        add(-amount);
    }
    job visitor(long amount = 1) {
        return [this, amount] { visit(amount); };
    }

    [[nodiscard]] long level() const { return level_; }
    [[nodiscard]] long peak() const { return peak_; }

private:
    std::atomic<long> level_{0};
    std::atomic<long> peak_{0};
};

/// The name of one of the library's errors, or else the exception's text.
inline std::string describe(const std::exception_ptr& error) {
    try {
        std::rethrow_exception(error);
    } catch (const taskgate::cancelled&) {
        return "cancelled";
    } catch (const taskgate::expired&) {
        return "expired";
    } catch (const taskgate::timed_out&) {
        return "timed_out";
    } catch (const taskgate::closed&) {
        return "closed";
    } catch (const taskgate::deadlock&) {
        return "deadlock";
    } catch (const std::exception& other) {
        return other.what();
    } catch (...) {
        return "not a std::exception";
    }
}

/// "ok", or what `action` throws.
inline std::string outcome_of(const job& action) {
    try {
        action();
        return "ok";
    } catch (...) {
        return describe(std::current_exception());
    }
}

/// Waits for a future of either kind.
template <class Future>
std::string outcome(Future&& future) {
    return outcome_of([&future] { static_cast<void>(future.get()); });
}

template <class Future>
bool is_ready(const Future& future) {
    return future.wait_for(0s) == std::future_status::ready;
}

/// Gives something that must not happen a moment to happen. A slow machine cannot fail this.
template <class Future>
bool stays_unready(const Future& future) {
    return future.wait_for(15ms) == std::future_status::timeout;
}

/// For a test that can free a stuck task itself, and so spare the other tests the watchdog.
template <class Future>
bool becomes_ready(const Future& future) {
    return future.wait_for(30s) == std::future_status::ready;
}

/// Words in the order in which threads wrote them.
class journal {
public:
    void write(const std::string& word) {
        const std::lock_guard lock{mutex_};
        text_ += text_.empty() ? word : " " + word;
    }
    job writer(const std::string& word) {
        return [this, word] { write(word); };
    }
    std::function<void(std::exception_ptr)> on_error() {
        return [this](const std::exception_ptr& error) { write(describe(error)); };
    }
    [[nodiscard]] std::string text() const {
        const std::lock_guard lock{mutex_};
        return text_;
    }

private:
    mutable std::mutex mutex_;
    std::string text_;
};

inline const job nothing = [] {};
inline void report_unexpected_run() { FAIL_CHECK("a task ran that must not run"); }
inline const job never = report_unexpected_run;

inline job failing(const char* text) {
    return [text] { throw std::runtime_error{text}; };
}

inline job counting(std::atomic<int>& count) {
    return [&count] { ++count; };
}

inline int twice(int number) { return 2 * number; }

/// 0, 1, ... up to `count`, which is left out.
inline std::vector<int> numbers(int count) {
    std::vector<int> all(static_cast<std::size_t>(count));
    std::iota(all.begin(), all.end(), 0);
    return all;
}

/// A single-pass range of 0, 1, ... that is all but endless by default.
struct counter {
    struct iterator {
        using value_type = int;
        using difference_type = std::ptrdiff_t;

        int operator*() const {
            if (range->on_read) range->on_read(at);
            return at;
        }
        iterator& operator++() { return ++at, *this; }
        void operator++(int) { ++at; }
        bool operator==(std::default_sentinel_t /*end*/) const { return at == range->count; }

        const counter* range = nullptr;
        int at = 0;
    };

    [[nodiscard]] iterator begin() const { return {this}; }
    [[nodiscard]] static std::default_sentinel_t end() { return {}; }

    int count = std::numeric_limits<int>::max();
    std::function<void(int)> on_read{};
};

inline void until_stopped(std::stop_token stop) {
    latch stopped;
    const std::stop_callback wake{stop, [&] { stopped.count_down(); }};
    stopped.wait();
}

/// A task that tells of its start, and then runs until it is asked to stop.
inline std::function<void(std::stop_token)> stoppable(latch& started) {
    return [&started](std::stop_token stop) {
        started.count_down();
        until_stopped(std::move(stop));
    };
}

/// Runs `action` when the last copy of the result is destroyed.
inline std::shared_ptr<void> on_destruction(job action) {
    return {nullptr, [action = std::move(action)](void* /*nothing*/) { action(); }};
}

/// A task that does nothing but own `capture`. It is no `job`, since moving one of libc++'s may
/// leave a copy of the capture with the submitter.
inline auto owning(std::shared_ptr<void> capture) {
    return [capture = std::move(capture)] {};
}

/// Runs `action` on a thread that belongs to no gate.
inline std::future<void> elsewhere(job action) {
    return std::async(std::launch::async, std::move(action));
}

/// For a state that nothing announces.
inline void wait_until(const std::function<bool()>& reached) {
    while (!reached()) std::this_thread::sleep_for(200us);
}

/// Passes only if the gate runs `slots` tasks at once.
inline void check_all_slots_work(gate& limit, int slots) {
    limit.wait_idle();
    latch all{slots};
    for (int i = 0; i < slots; ++i) limit.post(all.meeting());
    limit.wait_idle();
    CHECK(limit.active_count() == 0);
    CHECK(limit.pending_count() == 0);
}

/// Runs the calling test twice: on the library's threads, and on an arena of the caller's. That may
/// have a single worker, so the test must not need two tasks at once. It is defined in
/// arena_test.cpp, which spares the other files oneTBB's headers.
taskgate::gate_options either_way(taskgate::gate_options options);

}  // namespace support
