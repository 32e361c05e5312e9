#include <future>
#include <latch>
#include <memory>
#include <thread>

#include <taskgate/group.hpp>

#include "caller.hpp"

#include TESTED_HEADER(post)
#include TESTED_HEADER(use_awaitable)

using namespace asio_support;

TEST_CASE("a callback gets the result on its own executor, which has work until then") {
    taskgate::gate limit{1};
    caller<int> call;
    limit.pause();
    taskgate::async_submit(limit, answer, call.token());
    call.io.poll();
    CHECK_FALSE(call.io.stopped());
    limit.resume();
    CHECK(call.run() == 42);
}

TEST_CASE("every failure goes to the handler, and never inside the initiating call") {
    taskgate::gate limit{{.concurrency = 1, .max_pending = 1}};
    caller<int> call;
    SUBCASE("the task's own") {
        taskgate::async_submit(limit, fail, call.token());
        CHECK_THROWS_WITH_AS(call.run(), "mine", std::range_error);
    }
    SUBCASE("a full queue, where submit would block") {
        limit.pause();
        limit.post(answer);
        taskgate::async_submit(limit, answer, call.token());
        CHECK_THROWS_AS(call.run(), taskgate::queue_full);
    }
    SUBCASE("a closed gate") {
        limit.close();
        asio::post(call.io, [&] {
            taskgate::async_submit(limit, answer, call.token());
            CHECK(call.calls == 0);
        });
        CHECK_THROWS_AS(call.run(), taskgate::closed);
    }
    SUBCASE("an option of a view") {
        limit.pause();
        taskgate::async_submit(limit.with({.start_within = 1ms}), answer, call.token());
        CHECK_THROWS_AS(call.run(), taskgate::expired);
    }
    SUBCASE("a group that was cancelled") {
        taskgate::group batch{limit};
        batch.cancel();
        taskgate::async_submit(batch, answer, call.token());
        CHECK_THROWS_AS(call.run(), taskgate::cancelled);
    }
}

TEST_CASE("use_future gives any kind of result") {
    const taskgate::gate limit{1};
    int target = 0;
    taskgate::async_submit(limit, [&] { target = 1; }, asio::use_future).get();
    CHECK(target == 1);
    auto hand_over = [owned = std::make_unique<int>(7)]() mutable { return std::move(owned); };
    CHECK(*taskgate::async_submit(limit, std::move(hand_over), asio::use_future).get() == 7);
    const auto refer = [&]() -> int& { return target; };
    CHECK(&taskgate::async_submit(limit, refer, asio::use_future).get().value().get() == &target);
    std::future<int> failed = taskgate::async_submit(limit, fail, asio::use_future);
    CHECK_THROWS_AS(static_cast<void>(failed.get()), std::range_error);

    const taskgate::permit slot = taskgate::async_acquire(limit, asio::use_future).get();
    CHECK(limit.active_count() == 1);
}

TEST_CASE("cancelling a task that waits completes it at once, and it never runs") {
    taskgate::gate limit{1};
    caller<int> call;
    limit.pause();
    taskgate::async_submit(limit, answer, call.token());
    call.cancel.emit(asio::cancellation_type::terminal);
    CHECK_THROWS_AS(call.run(), taskgate::cancelled);
    CHECK(limit.stats().cancelled == 1);
    call.cancel.emit(asio::cancellation_type::terminal);  // too late, and harmless
}

TEST_CASE("a task that runs is asked to stop, unless the caller wants no side effects") {
    using kind = asio::cancellation_type;
    for (const kind type : {kind::terminal, kind::partial, kind::total}) {
        std::latch started{1};
        std::latch go{1};
        const auto was_stopped = [&](std::stop_token stop) -> int {
            started.count_down();
            go.wait();
            return stop.stop_requested();
        };
        const taskgate::gate limit{1};
        caller<int> call;
        taskgate::async_submit(limit, was_stopped, call.token());
        started.wait();
        call.cancel.emit(type);
        go.count_down();
        CHECK(call.run() == (type == kind::total ? 0 : 1));
    }
}

TEST_CASE("a permit arrives when a slot is free, and asking never blocks on a full queue") {
    const taskgate::gate limit{{.concurrency = 1, .max_pending = 1}};
    caller<taskgate::permit> call;
    taskgate::permit held = limit.acquire();
    limit.post(answer);
    taskgate::async_acquire(limit, call.token());
    SUBCASE("granted") {
        asio::post(call.io, [&] { held.release(); });
        const taskgate::permit slot = call.run();
        CHECK(static_cast<bool>(slot));
        CHECK(limit.active_count() == 1);
    }
    SUBCASE("withdrawn") {
        call.cancel.emit(asio::cancellation_type::total);
        CHECK_THROWS_AS(call.run(), taskgate::cancelled);
        CHECK(limit.pending_count() == 1);
    }
}

TEST_CASE("a cancellation that races with the grant loses no slot") {
    const taskgate::gate limit{1};
    for (int round = 0; round < 200; ++round) {
        caller<taskgate::permit> call;
        limit.post(answer);
        taskgate::async_acquire(limit, call.token());
        if (round % 2 == 0) std::this_thread::yield();
        call.cancel.emit(asio::cancellation_type::terminal);
        call.io.run();
        REQUIRE(call.calls == 1);
        REQUIRE(static_cast<bool>(call.value) == (call.error == nullptr));
    }
    limit.wait_idle();
    CHECK(limit.try_acquire().has_value());
}

TEST_CASE("handlers on a strand never overlap, and its context may go as soon as run returns") {
    const taskgate::gate limit{4};
    for (int round = 0; round < 20; ++round) {
        asio::io_context io;
        int sum = 0;
        const auto strand = asio::make_strand(io);
        const auto add = asio::bind_executor(strand, [&](std::exception_ptr /*error*/, int value) {
            CHECK(strand.running_in_this_thread());
            sum += value;
        });
        for (int i = 0; i < 20; ++i) taskgate::async_submit(limit, answer, add);
        std::thread second{[&] { io.run(); }};
        io.run();
        second.join();
        CHECK(sum == 20 * 42);
    }
}

TEST_CASE("destroying the context destroys the handler and cancels the work") {
    const taskgate::gate limit{1};
    for (int round = 0; round < 100; ++round) {
        const bool held_back = round % 2 == 0;  // or else the result races with the destructor
        const taskgate::permit held = held_back ? limit.acquire() : taskgate::permit{};
        const auto owned = std::make_shared<int>();
        {
            asio::io_context io;
            const auto never =
                asio::bind_executor(io, [owned](auto... /*result*/) { FAIL("ran"); });
            taskgate::async_submit(limit, answer, never);
            taskgate::async_acquire(limit, never);
            taskgate::async_submit(limit, answer,
                                   asio::bind_executor(asio::make_strand(io), never.get()));
        }
        REQUIRE(owned.use_count() == 1);
        REQUIRE(limit.pending_count() == 0);
    }
    CHECK(limit.wait_idle_for(1min));
}

TEST_CASE("an operation that starts while its context is destroyed ends with that") {
    taskgate::gate limit{1};
    limit.pause();
    const auto owned = std::make_shared<int>();
    {
        asio::io_context io;
        const auto flush = [&, executor = io.get_executor()](void* /*nothing*/) {
            taskgate::async_submit(
                limit, answer,
                asio::bind_executor(executor, [owned](auto... /*result*/) { FAIL("ran"); }));
        };
        const auto session = [&] {
            return [ends = std::shared_ptr<void>{nullptr, flush}](auto... /*result*/) {};
        };
        SUBCASE("from the handler of another") {
            taskgate::async_submit(limit, answer, asio::bind_executor(io, session()));
        }
        SUBCASE("as the context's first") { asio::post(io, session()); }
    }
    CHECK(owned.use_count() == 1);
    CHECK(limit.pending_count() == 0);
}

TEST_CASE("the captures of a task that never runs may emit its signal as they are destroyed") {
    taskgate::gate limit{1};
    caller<int> call;
    const auto emit = [&](void* /*nothing*/) { call.cancel.emit(asio::cancellation_type::all); };
    const auto work = [&] { return [ends = std::shared_ptr<void>{nullptr, emit}] { return 0; }; };
    SUBCASE("when it is cancelled") {
        limit.pause();
        taskgate::async_submit(limit, work(), call.token());
        emit(nullptr);
    }
    SUBCASE("when it is refused") {
        std::stop_source stop;
        stop.request_stop();
        taskgate::async_submit(limit.with({.stop = stop.get_token()}), work(), call.token());
    }
    CHECK_THROWS_AS(call.run(), taskgate::cancelled);
}

#if defined(ASIO_HAS_CO_AWAIT) || defined(BOOST_ASIO_HAS_CO_AWAIT)

TEST_CASE("coroutines take turns with permits and resume on their own thread") {
    asio::io_context io;
    const taskgate::gate connections{2};
    taskgate::gate compute{1};
    int inside = 0;
    int sum = 0;
    const auto session = [&]() -> asio::awaitable<void> {
        const taskgate::permit slot =
            co_await taskgate::async_acquire(connections, asio::use_awaitable);
        CHECK(++inside <= 2);
        if (inside == 2) compute.resume();
        // The view is gone before this starts.
        auto later =
            taskgate::async_submit(compute.with({.priority = 1}), answer, asio::use_awaitable);
        const int value = co_await std::move(later);
        CHECK(io.get_executor().running_in_this_thread());
        sum += value;
        --inside;
    };
    compute.pause();
    for (int i = 0; i < 50; ++i) {
        asio::co_spawn(io, session(), [](std::exception_ptr error) { CHECK_FALSE(error); });
    }
    io.run();
    CHECK(sum == 50 * 42);
}

TEST_CASE("cancelling a coroutine cancels the task that it awaits") {
    taskgate::gate limit{1};
    caller<int> call;
    limit.pause();
    asio::co_spawn(call.io, taskgate::async_submit(limit, answer, asio::use_awaitable),
                   call.token());
    call.io.poll();
    REQUIRE(limit.pending_count() == 1);
    call.cancel.emit(asio::cancellation_type::terminal);
    CHECK_THROWS_AS(call.run(), taskgate::cancelled);
}

#endif
