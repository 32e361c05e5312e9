// Each kind of completion token and handler that the Asio under test has.

#include <future>
#include <memory>
#include <thread>

#include "caller.hpp"

#include TESTED_HEADER(bind_allocator)
#include TESTED_HEADER(detached)
#include TESTED_HEADER(io_context_strand)
#include TESTED_HEADER(thread_pool)
// clang-format off
#if TESTED_VERSION >= 102600
#include TESTED_HEADER(any_completion_handler)
#include TESTED_HEADER(deferred)
#endif
#if TESTED_VERSION >= 103100
#include TESTED_HEADER(as_tuple)
#include TESTED_HEADER(experimental/parallel_group)
#include TESTED_HEADER(steady_timer)
#endif
// clang-format on

using namespace asio_support;

namespace {

template <class T>
struct counting_allocator {
    using value_type = T;

    explicit counting_allocator(int& count) : blocks{&count} {}
    template <class Other>
    counting_allocator(const counting_allocator<Other>& other) : blocks{other.blocks} {}

    T* allocate(std::size_t count) {
        ++*blocks;
        return std::allocator<T>{}.allocate(count);
    }
    void deallocate(T* memory, std::size_t count) {
        --*blocks;
        std::allocator<T>{}.deallocate(memory, count);
    }
    bool operator==(const counting_allocator&) const = default;

    int* blocks;
};

}  // namespace

TEST_CASE("a callback with no executor runs on another thread, even if it is refused at once") {
    taskgate::gate limit{1};
    SUBCASE("accepted") {}
    SUBCASE("refused") { limit.close(); }
    std::promise<std::thread::id> where;
    std::future<std::thread::id> ran = where.get_future();
    taskgate::async_submit(limit, answer, [where = std::move(where)](auto... /*result*/) mutable {
        where.set_value(std::this_thread::get_id());
    });
    CHECK(ran.get() != std::this_thread::get_id());
}

TEST_CASE("detached work runs, and a detached permit is given back") {
    const taskgate::gate limit{1};
    taskgate::async_acquire(limit, asio::detached);
    taskgate::async_submit(limit, answer, asio::detached);
    limit.wait_idle();
    CHECK(limit.stats().succeeded == 1);
}

TEST_CASE("a handler may be bound to an io_context::strand") {
    const taskgate::gate limit{1};
    asio::io_context io;
    asio::io_context::strand strand{io};
    bool ran_on_strand = false;
    const auto note = [&](auto... /*result*/) { ran_on_strand = strand.running_in_this_thread(); };
    taskgate::async_submit(limit, answer, asio::bind_executor(strand, note));
    io.run();
    CHECK(ran_on_strand);
}

TEST_CASE("the handler's allocator is used, and has its memory back before the handler runs") {
    const taskgate::gate limit{1};
    asio::io_context io;
    int blocks = 0;
    int blocks_in_handler = -1;
    const auto note = [&](auto... /*result*/) { blocks_in_handler = blocks; };
    taskgate::async_submit(
        limit, answer,
        asio::bind_allocator(counting_allocator<char>{blocks}, asio::bind_executor(io, note)));
    CHECK(blocks > 0);
    io.run();
    CHECK(blocks_in_handler == 0);
}

TEST_CASE("what a handler throws leaves run, which can then finish") {
    const taskgate::gate limit{1};
    asio::io_context io;
    taskgate::async_acquire(limit, asio::bind_executor(io, [](auto... /*result*/) { fail(); }));
    CHECK_THROWS_AS(io.run(), std::range_error);
    io.run();
    CHECK(limit.try_acquire().has_value());
}

#if TESTED_VERSION >= 102600

using any_handler = asio::any_completion_handler<void(std::exception_ptr, int)>;

TEST_CASE("an any_completion_handler keeps its executor, work and cancellation slot") {
    taskgate::gate limit{1};
    caller<int> call;
    limit.pause();
    taskgate::async_submit(limit, answer, any_handler{call.token()});
    call.io.poll();
    CHECK_FALSE(call.io.stopped());
    SUBCASE("completed") {
        limit.resume();
        CHECK(call.run() == 42);
    }
    SUBCASE("cancelled") {
        call.cancel.emit(asio::cancellation_type::terminal);
        CHECK_THROWS_AS(call.run(), taskgate::cancelled);
    }
}

TEST_CASE("an any_completion_handler never runs inside the initiating call") {
    taskgate::gate limit{1};
    caller<int> call;
    limit.close();
    asio::post(call.io, [&] {
        taskgate::async_submit(limit, answer, any_handler{call.token()});
        CHECK(call.calls == 0);
    });
    CHECK_THROWS_AS(call.run(), taskgate::closed);
}

TEST_CASE("an any_completion_handler may have no executor, or one of an unusual type") {
    const taskgate::gate limit{1};
    asio::io_context io;
    const auto strand = asio::make_strand(asio::make_strand(io));
    std::promise<bool> on_strand;
    std::future<bool> ran = on_strand.get_future();
    auto note = [&, on_strand = std::move(on_strand)](auto... /*result*/) mutable {
        on_strand.set_value(strand.running_in_this_thread());
    };
    SUBCASE("none") {
        taskgate::async_submit(limit, answer, any_handler{std::move(note)});
        CHECK_FALSE(ran.get());
    }
    SUBCASE("unusual") {
        taskgate::async_submit(limit, answer,
                               any_handler{asio::bind_executor(strand, std::move(note))});
        io.run();
        CHECK(ran.get());
    }
}

TEST_CASE("destroying the context destroys an any_completion_handler") {
    taskgate::gate limit{1};
    limit.pause();
    const auto owned = std::make_shared<int>();
    const auto submit_on = [&](const auto& executor) {
        const auto never = [owned](auto... /*result*/) { FAIL("ran"); };
        taskgate::async_submit(limit, answer, any_handler{asio::bind_executor(executor, never)});
    };
    {
        asio::io_context io;
        asio::thread_pool pool{1};
        const asio::any_io_executor erased = io.get_executor();
        submit_on(io.get_executor());
        submit_on(asio::make_strand(io));
        submit_on(erased);
        submit_on(asio::make_strand(erased));
        submit_on(pool.get_executor());
        submit_on(asio::make_strand(pool));
        constexpr auto tracked = asio::execution::outstanding_work.tracked;
        submit_on(asio::prefer(erased, tracked));
        submit_on(asio::prefer(asio::make_strand(io), tracked));
    }
    CHECK(owned.use_count() == 1);
    CHECK(limit.pending_count() == 0);
}

TEST_CASE("a deferred operation starts each time that it is launched, and not before") {
    const taskgate::gate limit{1};
    const auto later = taskgate::async_submit(limit.with({.priority = 1}), answer, asio::deferred);
    CHECK(limit.stats().submitted == 0);
    CHECK(later(asio::use_future).get() == 42);
    CHECK(later(asio::use_future).get() == 42);
    CHECK(limit.stats().submitted == 2);
}

#endif
#if TESTED_VERSION >= 103100

TEST_CASE("a timed token cancels what still waits") {
    taskgate::gate limit{1};
    caller<int> call;
    limit.pause();
    SUBCASE("cancel_after") {
        taskgate::async_submit(limit, answer, asio::cancel_after(1ms, call.token()));
    }
    SUBCASE("cancel_at, in the past") {
        const auto past = std::chrono::system_clock::now() - 1s;
        taskgate::async_submit(limit, answer, asio::cancel_at(past, call.token()));
    }
    SUBCASE("as a partial token") {
        taskgate::async_submit(limit, answer, asio::cancel_after(1ms))(call.token());
    }
    SUBCASE("within another") {
        taskgate::async_submit(limit, answer,
                               asio::cancel_after(1h, asio::cancel_after(1ms, call.token())));
    }
    SUBCASE("or its caller does") {
        taskgate::async_submit(limit, answer, asio::cancel_after(1h, call.token()));
        call.cancel.emit(asio::cancellation_type::terminal);
    }
    CHECK_THROWS_AS(call.run(), taskgate::cancelled);
}

TEST_CASE("a timed token may bring its own timer, and then be applied later") {
    taskgate::gate limit{1};
    caller<int> call;
    asio::steady_timer timer{call.io};
    limit.pause();
    taskgate::async_submit(limit, answer)(asio::cancel_after(timer, 1ms, call.token()));
    CHECK_THROWS_AS(call.run(), taskgate::cancelled);
}

TEST_CASE("a timeout that is not reached holds nothing up") {
    const taskgate::gate limit{1};
    caller<int> call;
    taskgate::async_submit(limit, answer, asio::cancel_after(1h, call.token()));
    CHECK(call.run() == 42);
}

TEST_CASE("a timeout that expires as the operation starts is not lost") {
    taskgate::gate limit{1};
    limit.pause();
    for (int round = 0; round < 200; ++round) {
        auto slot = taskgate::async_acquire(limit, asio::cancel_after(0s, asio::use_future));
        REQUIRE_THROWS_AS(static_cast<void>(slot.get()), taskgate::cancelled);
    }
}

TEST_CASE("destroying the context ends a timeout too") {
    taskgate::gate limit{1};
    limit.pause();
    const auto owned = std::make_shared<int>();
    {
        asio::io_context io;
        const auto never = asio::bind_executor(io, [owned](auto... /*result*/) { FAIL("ran"); });
        taskgate::async_submit(limit, answer, asio::cancel_after(1h, never));
    }
    CHECK(owned.use_count() == 1);
    CHECK(limit.pending_count() == 0);
}

TEST_CASE("in a parallel group, the first operation to end cancels the other") {
    const taskgate::gate open{1};
    taskgate::gate paused{1};
    paused.pause();
    auto [order, first_error, first, second_error, second] =
        asio::experimental::make_parallel_group(taskgate::async_submit(paused, answer),
                                                taskgate::async_submit(open, answer))
            .async_wait(asio::experimental::wait_for_one(), asio::use_future)
            .get();
    CHECK(order[0] == 1);
    CHECK(second == 42);
    CHECK_THROWS_AS(std::rethrow_exception(first_error), taskgate::cancelled);
}

TEST_CASE("a member of a parallel group completes on the group's context, and ends with it") {
    taskgate::gate limit{1};
    limit.pause();
    const auto owned = std::make_shared<int>();
    const auto start = [&](auto handler) {
        asio::experimental::make_parallel_group(taskgate::async_submit(limit, answer))
            .async_wait(asio::experimental::wait_for_one(), std::move(handler));
    };
    {
        asio::io_context io;
        start(asio::bind_executor(io, [owned](auto... /*result*/) { FAIL("ran"); }));
    }
    CHECK(owned.use_count() == 1);
    CHECK(limit.pending_count() == 0);

    limit.resume();
    std::promise<int> given;
    std::future<int> result = given.get_future();
    start([given = std::move(given)](auto /*order*/, std::exception_ptr /*error*/,
                                     int value) mutable { given.set_value(value); });
    CHECK(result.get() == 42);
}

TEST_CASE("a coroutine needs no token, or only a partial one") {
    asio::io_context io;
    const taskgate::gate limit{1};
    const auto session = [&]() -> asio::awaitable<int> {
        const int value = co_await taskgate::async_submit(limit, answer);
        const auto [failure, none] = co_await taskgate::async_submit(limit, fail, asio::as_tuple);
        CHECK_THROWS_AS(std::rethrow_exception(failure), std::range_error);

        const taskgate::permit slot = co_await taskgate::async_acquire(limit);
        const auto [timeout, second] =
            co_await taskgate::async_acquire(limit, asio::cancel_after(1ms, asio::as_tuple));
        CHECK_THROWS_AS(std::rethrow_exception(timeout), taskgate::cancelled);
        co_return value;
    };
    std::future<int> result = asio::co_spawn(io, session(), asio::use_future);
    io.run();
    CHECK(result.get() == 42);
}

#endif
