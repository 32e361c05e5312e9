// The light future, and tasks that wait for tasks.

#include <array>
#include <coroutine>
#include <list>
#include <type_traits>

#include "support.hpp"

using namespace support;

static_assert(!std::is_copy_constructible_v<taskgate::future<int>>);
static_assert(std::is_nothrow_move_constructible_v<taskgate::future<int>>);

namespace {

/// A coroutine that starts at once and reports its end through a `std::future`.
struct coroutine {
    struct promise_type {
        coroutine get_return_object() { return {ended.get_future()}; }
        static std::suspend_never initial_suspend() { return {}; }
        static std::suspend_never final_suspend() noexcept { return {}; }
        void return_value(int value) { ended.set_value(value); }
        void unhandled_exception() { ended.set_exception(std::current_exception()); }
        std::promise<int> ended;
    };
    std::future<int> result;
};

coroutine double_repeatedly(const gate& limit, int times) {
    int value = 1;
    for (int i = 0; i < times; ++i) value = co_await limit.spawn(twice, value);
    co_return value;
}

coroutine await(taskgate::future<void> awaited) {
    co_await awaited;
    co_return 0;
}

/// A task that spawns `child` with `options` and waits for it.
job parent_of(const gate& limit, const job& child, const taskgate::task_options& options = {}) {
    return [&limit, child, options] { limit.with(options).spawn(child).get(); };
}

}  // namespace

TEST_CASE("a future is valid until its value is taken or it is moved from") {
    const gate limit{1};
    taskgate::future<int> first = limit.spawn(twice, 4);
    CHECK(first.valid());
    taskgate::future<int> second = std::move(first);
    CHECK_FALSE(first.valid());  // NOLINT(bugprone-use-after-move)
    second.wait();
    second.wait();
    CHECK(second.ready());
    CHECK(second.get() == 8);
    CHECK_FALSE(second.valid());

    auto failed = limit.spawn(failing("boom"));
    CHECK(outcome(failed) == "boom");
    CHECK_FALSE(failed.valid());
}

TEST_CASE("a future without a state throws future_error") {
    taskgate::future<int> empty;
    CHECK_FALSE(empty.valid());
    CHECK_THROWS_AS(empty.get(), std::future_error);
    CHECK_THROWS_AS(empty.wait(), std::future_error);
    CHECK_THROWS_AS(empty.wait_for(1s), std::future_error);
    CHECK_THROWS_AS(static_cast<void>(empty.ready()), std::future_error);
    CHECK_THROWS_AS(empty.cancel(), std::future_error);
    CHECK_THROWS_AS(empty.when_ready(nothing), std::future_error);
}

TEST_CASE("timed waits last as long as asked, on any clock") {
    using std::chrono::system_clock;
    constexpr auto timeout = std::future_status::timeout;
    gate limit{1};
    limit.pause();
    const auto result = limit.spawn(nothing);
    const auto before = steady_clock::now();
    CHECK(result.wait_for(5ms) == timeout);
    CHECK(steady_clock::now() - before >= 5ms);
    CHECK(result.wait_until(before + 10ms) == timeout);
    CHECK(steady_clock::now() - before >= 10ms);
    CHECK(result.wait_until(system_clock::now() + 1ms) == timeout);
    CHECK(result.wait_until(system_clock::time_point::min()) == timeout);
    CHECK(result.wait_for(-1h) == timeout);
    limit.resume();
    CHECK(result.wait_until(system_clock::time_point::max()) == std::future_status::ready);
    CHECK(result.wait_for(std::chrono::hours::max()) == std::future_status::ready);
}

TEST_CASE("several threads may wait for one future") {
    gate limit{1};
    limit.pause();
    const auto result = limit.spawn(nothing);
    const job wait = [&] { result.wait(); };
    std::array waiters{elsewhere(wait), elsewhere(wait), elsewhere([&] { result.wait_for(1h); })};
    CHECK(stays_unready(waiters[0]));
    limit.resume();
    taskgate::get_all(waiters);
}

TEST_CASE("dropping or overwriting a future neither waits nor cancels") {
    std::atomic<int> ran{0};
    gate limit{1};
    limit.pause();
    {
        auto result = limit.spawn(counting(ran));
        result = limit.spawn(counting(ran));
    }
    limit.resume();
    limit.wait_idle();
    CHECK(ran == 2);
}

TEST_CASE("get_all returns values in order, from either kind of future") {
    const gate limit{3};
    std::vector<std::future<int>> submitted;
    std::list<taskgate::future<int>> spawned;
    CHECK(taskgate::get_all(submitted).empty());
    for (const int number : numbers(3)) {
        submitted.push_back(limit.submit(twice, number));
        spawned.push_back(limit.spawn(twice, number));
    }
    CHECK(taskgate::get_all(submitted) == std::vector{0, 2, 4});
    CHECK(taskgate::get_all(spawned) == std::vector{0, 2, 4});
    CHECK(taskgate::get_all(std::array{limit.submit(twice, 5).share()}) == std::vector{10});

    int target = 0;
    const auto references =
        taskgate::get_all(std::array{limit.spawn([&]() -> int& { return target; })});
    CHECK(&references[0].get() == &target);
}

TEST_CASE("get_all waits for all, then throws the first failure") {
    latch released;
    const gate limit{3};
    std::array futures{limit.submit(job{[&] { released.wait(); }}), limit.submit(failing("first")),
                       limit.submit(failing("second"))};
    std::swap(futures[0], futures[1]);
    auto all = elsewhere([&] { taskgate::get_all(futures); });
    CHECK(stays_unready(all));
    released.count_down();
    CHECK(outcome(all) == "first");
}

TEST_CASE("when_ready calls back on a library thread that holds no slot") {
    const auto caller = std::this_thread::get_id();
    gate limit{either_way({.concurrency = 1})};
    for (const bool ready_first : {false, true}) {
        latch called;
        limit.pause();
        auto result = limit.spawn(twice, 2);
        if (ready_first) {
            limit.resume();
            result.wait();
        }
        result.when_ready(job{[&] {
            CHECK(std::this_thread::get_id() != caller);
            CHECK(result.get() == 4);
            CHECK(limit.submit(twice, 3).get() == 6);  // would hang in the only slot
            called.count_down();
        }});
        limit.resume();
        called.wait();
    }
}

TEST_CASE("when_ready calls back after a cancellation, and after the future is dropped") {
    latch called{2};
    const job call = [&] { called.count_down(); };
    gate limit{1};
    limit.pause();
    auto cancelled = limit.spawn(never);
    cancelled.when_ready(call);
    CHECK(cancelled.cancel());
    limit.spawn(nothing).when_ready(call);
    limit.resume();
    called.wait();
}

TEST_CASE("a future refuses an empty callback and a second one") {
    gate limit{1};
    limit.pause();
    auto result = limit.spawn(nothing);
    CHECK_THROWS_AS(result.when_ready(job{}), std::invalid_argument);
    result.when_ready(nothing);
    CHECK_THROWS_AS(result.when_ready(never), std::logic_error);
}

TEST_CASE("co_await gives a task's value or throws its exception") {
    gate limit{either_way({.concurrency = 1})};
    CHECK(double_repeatedly(limit, 20).result.get() == 1 << 20);
    limit.pause();
    coroutine suspended = await(limit.spawn(failing("boom")));
    CHECK_FALSE(is_ready(suspended.result));
    limit.resume();
    CHECK(outcome(suspended.result) == "boom");
}

TEST_CASE("every running task may wait for children in the same gate") {
    for (const int slots : {1, 2, 8}) {
        gauge running;
        latch all_parents{slots};
        const gate limit{slots};
        const job parent = [&] {
            all_parents.arrive_and_wait();
            std::vector<taskgate::future<void>> children(20);
            for (auto& child : children) child = limit.spawn(running.visitor());
            taskgate::get_all(children);
        };
        std::vector<taskgate::future<void>> parents(static_cast<std::size_t>(slots));
        for (auto& each : parents) each = limit.spawn(parent);
        taskgate::get_all(parents);
        CHECK(running.peak() <= slots);
    }
}

TEST_CASE("a waiter runs the awaited task itself, ahead of the queue and of pause") {
    journal log;
    gate limit{either_way({.concurrency = 1})};
    const job parent = [&] {
        limit.post(log.writer("queued"));
        limit.pause();
        CHECK(limit.spawn(std::this_thread::get_id).get() == std::this_thread::get_id());
        CHECK(outcome(limit.spawn(failing("boom"))) == "boom");
        log.write("parent");
    };
    limit.spawn(parent).get();
    CHECK(log.text() == "parent");
    limit.resume();
    limit.wait_idle();
    CHECK(log.text() == "parent queued");
}

TEST_CASE("a waiter that holds a mutex runs no unrelated task that wants it") {
    std::mutex mutex;
    journal log;
    gate limit{either_way({.concurrency = 1})};
    const job unrelated = [&] {
        const std::lock_guard lock{mutex};
        log.write("unrelated");
    };
    limit.post(job{[&] {
        const std::lock_guard lock{mutex};
        limit.post(unrelated);
        limit.spawn(log.writer("child")).get();
        taskgate::group members{limit};
        members.post(log.writer("member"));
        members.wait();
        limit.for_each(numbers(1), [&](int /*item*/) { log.write("item"); });
    }});
    limit.wait_idle();
    CHECK(log.text() == "child member item unrelated");
}

TEST_CASE("a task may wait for one that was submitted from outside, or that runs already") {
    gate limit{2};
    latch started;
    latch released;
    const auto running = limit.spawn(job{[&] {
        started.count_down();
        released.wait();
    }});
    started.wait();
    limit.pause();
    taskgate::future<int> queued;
    auto waiter = limit.spawn(job{[&] {
        CHECK(queued.get() == 2);
        running.wait();
    }});
    queued = limit.spawn(twice, 1);
    limit.resume();
    CHECK(stays_unready(waiter));
    released.count_down();
    CHECK(outcome(waiter) == "ok");
}

TEST_CASE("a timed wait inside a task runs no work") {
    const gate limit{either_way({.concurrency = 1})};
    const job parent = [&] { CHECK(stays_unready(limit.spawn(nothing))); };
    limit.spawn(parent).get();
}

TEST_CASE("a waiter lends its weight and key, through any depth") {
    gate limit{either_way({.concurrency = 1, .capacity = 10, .per_key = 1})};
    const taskgate::task_options all{.weight = 10, .key = "k"};
    const job chain = parent_of(limit, parent_of(limit, parent_of(limit, nothing, all)), all);
    CHECK(outcome(limit.with(all).spawn(chain)) == "ok");
    CHECK(limit.with(all).try_acquire());
}

TEST_CASE("awaited work waits for a key or weight that a running task holds") {
    const gate limit{{.concurrency = 4, .capacity = 10, .per_key = 1}};
    for (const taskgate::task_options& scarce :
         {taskgate::task_options{.key = "k"}, taskgate::task_options{.weight = 6}}) {
        blocker holder{limit.with(scarce)};
        auto parent = limit.spawn(parent_of(limit, nothing, scarce));
        CHECK(stays_unready(parent));
        holder.release();
        CHECK(outcome(parent) == "ok");
    }
}

TEST_CASE("awaited work obeys the rate") {
    const auto before = steady_clock::now();
    const gate limit{either_way({.concurrency = 1, .rate = {.starts = 1, .per = 20ms}})};
    limit.spawn(parent_of(limit, parent_of(limit, nothing))).get();
    CHECK(steady_clock::now() - before >= 40ms);
}

TEST_CASE("awaited work that cannot start may still expire or be cancelled") {
    gate limit{{.concurrency = 1, .rate = {.starts = 2, .per = 1h}}};
    limit
        .spawn(job{[&] {
            limit.spawn(nothing).get();
            CHECK(outcome(limit.with({.start_within = 5ms}).spawn(never)) == "expired");
            [[maybe_unused]] const auto clearer =
                elsewhere([&] { wait_until([&] { return limit.clear_queue(); }); });
            CHECK(outcome(limit.spawn(never)) == "cancelled");
        }})
        .get();
}

TEST_CASE("awaited work is retried by its waiter") {
    int attempts = 0;
    const job flaky = [&] {
        if (++attempts < 3) throw std::runtime_error{"again"};
    };
    const gate limit{either_way({.concurrency = 1})};
    const job parent = parent_of(limit, flaky, {.retry = {.attempts = 3, .backoff = 1ms}});
    CHECK(outcome(limit.spawn(parent)) == "ok");
    CHECK(attempts == 3);
}

TEST_CASE("awaited work settles with deadlock if two waiters need each other's key") {
    using options = taskgate::task_options;
    gate limit{{.concurrency = 4, .capacity = 10, .per_key = 1}};
    const auto cross = [&](const options& left_holds, const options& left_wants,
                           const options& right_holds, const options& right_wants) {
        latch both{2};
        const auto side = [&](const options& holds, const options& wants) {
            return limit.with(holds).spawn(job{[&] {
                both.arrive_and_wait();
                parent_of(limit, nothing, wants)();
            }});
        };
        auto left = side(left_holds, left_wants);
        auto right = side(right_holds, right_wants);
        std::array outcomes{outcome(left), outcome(right)};
        std::sort(outcomes.begin(), outcomes.end());
        CHECK(outcomes[0] == "deadlock");
        CHECK((outcomes[1] == "ok" || outcomes[1] == "deadlock"));
    };
    for (int round = 0; round < 20; ++round) {
        cross({.key = "a"}, {.key = "b"}, {.key = "b"}, {.key = "a"});
    }
    check_all_slots_work(limit, 4);
}

TEST_CASE("a permit that will be released is no deadlock") {
    const gate limit{{.concurrency = 2, .per_key = 1}};
    taskgate::permit held = limit.with({.key = "k"}).acquire();
    auto parent = limit.spawn(parent_of(limit, nothing, {.key = "k"}));
    CHECK(stays_unready(parent));
    held.release();
    CHECK(outcome(parent) == "ok");
}

TEST_CASE("an awaited task may destroy the gate under its waiter") {
    auto limit = std::make_unique<gate>(1);
    latch submitted;
    auto parent = limit->spawn(job{[&] {
        submitted.wait();
        auto destroyer = limit->spawn(job{[&] { limit.reset(); }});
        auto sibling = limit->spawn(twice, 4);
        destroyer.get();
        CHECK(sibling.get() == 8);
    }});
    submitted.count_down();
    CHECK(outcome(parent) == "ok");
}

TEST_CASE("a task that waits for its own future gets deadlock") {
    gate limit{2};
    limit.pause();
    taskgate::future<void> own;
    own = limit.spawn(job{[&] { CHECK_THROWS_AS(own.wait(), taskgate::deadlock); }});
    limit.resume();
    limit.wait_idle();
}

TEST_CASE("waits nest deeper than one stack could hold") {
    const gate limit{either_way({.concurrency = 1})};
    const std::function<int(int)> descend = [&](int depth) {
        return depth == 0 ? 0 : 1 + limit.spawn(descend, depth - 1).get();
    };
    // g++'s ThreadSanitizer crashes at 65,536 calls deep, however large the stack.
    const int levels = sanitized ? 500 : scaled(40'000);
    CHECK(limit.spawn(descend, levels).get() == levels);
}

TEST_CASE("on_error may wait for a task of its gate, even on the gate's only thread") {
    journal log;
    gate limit{{.concurrency = 1, .max_threads = 1, .on_error = [&](const std::exception_ptr&) {
                    limit.spawn(log.writer("recovered")).wait();
                }}};
    limit.post(failing("boom"));
    if (!limit.wait_idle_for(30s)) limit.clear_queue();
    limit.wait_idle();
    CHECK(log.text() == "recovered");
}
