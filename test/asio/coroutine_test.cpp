// `co_await` on a taskgate::future, with no framework.

#include <atomic>
#include <coroutine>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <doctest/doctest.h>

#include <taskgate/gate.hpp>

namespace {

/// A coroutine that starts when it is told, which keeps it clear of the data race in GCC 16's
/// frames that docs/async.md describes.
struct job {
    struct promise_type {
        job get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend() noexcept { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() { ended.set_value(); }
        void unhandled_exception() { ended.set_exception(std::current_exception()); }

        std::promise<void> ended;
    };

    /// The result carries what the coroutine throws.
    [[nodiscard]] std::future<void> start() const {
        std::future<void> done = handle.promise().ended.get_future();
        handle.resume();
        return done;
    }

    std::coroutine_handle<promise_type> handle;
};

int twice(int value) { return 2 * value; }

}  // namespace

TEST_CASE("co_await gives a value, a reference, nothing or the task's exception") {
    taskgate::gate limit{1};
    int target = 0;
    const auto body = [&]() -> job {
        const int value = co_await limit.spawn(twice, 21);
        CHECK(value == 42);
        const std::unique_ptr<int> owned =
            co_await limit.spawn([] { return std::make_unique<int>(7); });
        CHECK(*owned == 7);
        const int& same = co_await limit.spawn([&]() -> int& { return target; });
        CHECK(&same == &target);
        co_await limit.spawn([] { throw std::range_error{"mine"}; });
    };
    CHECK_THROWS_WITH_AS(body().start().get(), "mine", std::range_error);
}

TEST_CASE("a lambda and options written inside a co_await expression are destroyed once") {
    const taskgate::gate limit{{.concurrency = 1, .per_key = 1}};
    const auto captured = std::make_shared<int>(7);
    const std::string key(100, 'k');  // too long for the small-string buffer
    const auto body = [&]() -> job {
        const int value = co_await limit.with({.key = key}).spawn([captured] { return *captured; });
        CHECK(value == 7);
        CHECK(captured.use_count() == 1);
    };
    body().start().get();
}

TEST_CASE("a coroutine suspends without blocking, and resumes on a thread that holds no slot") {
    taskgate::gate limit{1};
    const std::thread::id caller = std::this_thread::get_id();
    const auto body = [&]() -> job {
        co_await limit.spawn(twice, 1);
        CHECK(std::this_thread::get_id() != caller);
        CHECK(limit.active_count() == 0);
        CHECK(limit.submit(twice, 2).get() == 4);  // would hang if the only slot were held
        CHECK_NOTHROW(limit.wait_idle());          // would throw inside a task
    };
    limit.pause();
    std::future<void> running = body().start();
    CHECK(limit.pending_count() == 1);
    limit.resume();
    running.get();
}

TEST_CASE("a result that is there already does not move the coroutine to another thread") {
    const taskgate::gate limit{1};
    const std::thread::id caller = std::this_thread::get_id();
    const auto body = [&]() -> job {
        taskgate::future<int> result = limit.spawn(twice, 1);
        result.wait();
        co_await result;
        CHECK(std::this_thread::get_id() == caller);
    };
    body().start().get();
}

TEST_CASE("clear_queue wakes coroutines that await a task or a permit with cancelled") {
    taskgate::gate limit{1};
    const taskgate::permit held = limit.acquire();
    const auto await_task = [&]() -> job { co_await limit.spawn(twice, 1); };
    const auto await_permit = [&]() -> job { co_await limit.async_acquire(); };
    std::future<void> first = await_task().start();
    std::future<void> second = await_permit().start();
    CHECK(limit.clear_queue() == 2);
    CHECK_THROWS_AS(first.get(), taskgate::cancelled);
    CHECK_THROWS_AS(second.get(), taskgate::cancelled);
}

TEST_CASE("awaited permits bound how many coroutines are inside, across suspensions") {
    const taskgate::gate limit{3};
    taskgate::gate other{taskgate::unlimited};
    std::atomic<int> inside{0};
    const auto body = [&]() -> job {
        const taskgate::permit slot = co_await limit.async_acquire();
        CHECK(++inside <= 3);
        co_await other.spawn(twice, 1);
        --inside;
    };
    other.pause();
    std::vector<std::future<void>> jobs(200);
    for (std::future<void>& each : jobs) each = body().start();
    while (inside < 3) std::this_thread::yield();
    CHECK(limit.pending_count() == 197);
    other.resume();
    for (std::future<void>& each : jobs) each.get();
    CHECK(limit.active_count() == 0);
}

TEST_CASE("a continuation that blocks holds up no other") {
    taskgate::gate limit{1};
    std::promise<void> second_ran;
    const auto first = [&]() -> job {
        co_await limit.spawn(twice, 1);
        second_ran.get_future().get();
    };
    const auto second = [&]() -> job {
        co_await limit.spawn(twice, 2);
        second_ran.set_value();
    };
    limit.pause();
    std::future<void> waiting = first().start();
    std::future<void> waking = second().start();
    limit.resume();
    CHECK_NOTHROW(waiting.get());
    waking.get();
}

TEST_CASE("a coroutine may own the gate that it awaits, many times over") {
    const auto body = []() -> job {
        const taskgate::gate limit{1};
        int sum = 0;
        for (int i = 0; i < 2000; ++i) sum += co_await limit.spawn(twice, 1);
        CHECK(sum == 4000);
    };
    body().start().get();
}
