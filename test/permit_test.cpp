#include <array>
#include <optional>
#include <type_traits>

#include "support.hpp"

using namespace support;

static_assert(!std::is_copy_constructible_v<taskgate::permit>);
static_assert(std::is_nothrow_move_constructible_v<taskgate::permit>);

TEST_CASE("a permit holds a slot until it is released") {
    gate limit{either_way({.concurrency = 1})};
    taskgate::permit slot = limit.acquire();
    CHECK(slot);
    CHECK(limit.active_count() == 1);
    CHECK_FALSE(limit.wait_idle_for(1ms));
    auto task = limit.submit(nothing);
    CHECK(stays_unready(task));
    slot.release();
    slot.release();
    CHECK_FALSE(slot);
    CHECK(outcome(task) == "ok");
    CHECK(limit.active_count() == 0);
    CHECK(limit.stats().submitted == 1);
}

TEST_CASE("moving a permit moves the slot, and assigning over one frees it") {
    const gate limit{2};
    taskgate::permit first = limit.acquire();
    taskgate::permit second = std::move(first);
    CHECK_FALSE(first);  // NOLINT(bugprone-use-after-move)
    CHECK(limit.active_count() == 1);
    second = limit.acquire();
    CHECK(limit.active_count() == 1);
    second = {};
    CHECK(limit.active_count() == 0);
}

TEST_CASE("try_acquire takes a free slot and leaves nothing behind if there is none") {
    gate limit{1};
    std::optional<taskgate::permit> slot = limit.try_acquire();
    REQUIRE(slot);
    CHECK_FALSE(limit.try_acquire());
    const auto before = steady_clock::now();
    CHECK_FALSE(limit.try_acquire_for(10ms));
    CHECK(steady_clock::now() - before >= 10ms);
    CHECK(limit.pending_count() == 0);

    auto patient = elsewhere([&] { CHECK(limit.try_acquire_for(std::chrono::hours::max())); });
    wait_until([&] { return limit.pending_count() == 1; });
    slot.reset();
    patient.get();
    limit.pause();
    CHECK_FALSE(limit.try_acquire());
}

TEST_CASE("try_acquire does not block on a full queue") {
    const gate limit{{.concurrency = 1, .max_pending = 1}};
    const blocker busy{limit};
    limit.post(nothing);
    CHECK_FALSE(limit.try_acquire());
    CHECK_FALSE(limit.try_acquire_for(1ms));
}

TEST_CASE("permits and tasks share one order") {
    journal log;
    gate limit{either_way({.concurrency = 1})};
    taskgate::permit first = limit.acquire();
    limit.post(log.writer("before"));
    [[maybe_unused]] auto holder = elsewhere([&] {
        const taskgate::permit slot = limit.acquire();
        log.write("permit");
    });
    wait_until([&] { return limit.pending_count() == 2; });
    limit.post(log.writer("after"));
    first.release();
    limit.wait_idle();
    CHECK(log.text() == "before permit after");
}

TEST_CASE("at a limit of 1, permits and tasks exclude each other as a mutex would") {
    int count = 0;
    gate limit{1};
    const job contend = [&] {
        for (int i = 0; i < scaled(2000); ++i) {
            limit.post(job{[&] { ++count; }});
            const taskgate::permit slot = limit.acquire();
            ++count;
        }
    };
    taskgate::get_all(std::array{elsewhere(contend), elsewhere(contend), elsewhere(contend)});
    limit.wait_idle();
    CHECK(count == 6 * scaled(2000));
}

TEST_CASE("a timed request that races with a release never loses the slot") {
    gate limit{1};
    const job contend = [&] {
        for (int i = 0; i < scaled(4000); ++i) {
            if (const auto slot = limit.try_acquire_for(i % 20 * 1us)) std::this_thread::yield();
            static_cast<void>(limit.async_acquire());
        }
    };
    taskgate::get_all(std::array{elsewhere(contend), elsewhere(contend)});
    check_all_slots_work(limit, 1);
}

TEST_CASE("a permit may outlive its gate, which does not wait for it") {
    taskgate::permit slot;
    {
        const gate limit{2};
        slot = limit.acquire();
        limit.post(nothing);
    }
    CHECK(slot);
    elsewhere([&] { slot.release(); }).get();
}

TEST_CASE("async_acquire gives a future of a permit, and dropping it withdraws the request") {
    gate limit{1};
    taskgate::permit held = limit.async_acquire().get();
    auto dropped = limit.async_acquire();
    auto cancelled = limit.async_acquire();
    auto kept = limit.async_acquire();
    CHECK(limit.pending_count() == 3);
    dropped = {};
    CHECK(cancelled.cancel());
    CHECK(outcome(cancelled) == "cancelled");
    CHECK(limit.pending_count() == 1);
    CHECK_FALSE(kept.ready());
    held.release();
    kept.wait();
    CHECK(limit.active_count() == 1);
    kept = {};
    check_all_slots_work(limit, 1);
}

TEST_CASE("a waiting acquire throws when it is cleared, stopped or expires") {
    std::stop_source source;
    gate limit{1};
    const taskgate::permit held = limit.acquire();
    const auto request = [&](const taskgate::task_options& options, const job& then) {
        auto waiter = elsewhere([&] { static_cast<void>(limit.with(options).acquire()); });
        wait_until([&] { return limit.pending_count() == 1 || is_ready(waiter); });
        then();
        return outcome(waiter);
    };
    CHECK(request({}, [&] { limit.clear_queue(); }) == "cancelled");
    CHECK(request({.stop = source.get_token()}, [&] { source.request_stop(); }) == "cancelled");
    CHECK(request({.start_within = 1ms}, nothing) == "expired");
    CHECK(limit.active_count() == 1);
}

TEST_CASE("permits obey weights, keys and the rate") {
    const gate limit{{.capacity = 10, .per_key = 1, .rate = {.starts = 3, .per = 1h}}};
    taskgate::permit held = limit.with({.weight = 6, .key = "k"}).acquire();
    CHECK_FALSE(limit.with({.weight = 5}).try_acquire());
    CHECK_FALSE(limit.with({.key = "k"}).try_acquire());
    CHECK(limit.with({.weight = 4, .key = "other"}).try_acquire());
    held.release();
    CHECK(limit.with({.weight = 10, .key = "k"}).try_acquire());
    CHECK_FALSE(limit.try_acquire());
}

TEST_CASE("an urgent request for a permit goes first") {
    const gate limit{{.concurrency = 1, .ageing = 1h}};
    taskgate::permit held = limit.acquire();
    const auto task = limit.spawn(nothing);
    const auto urgent = limit.with({.priority = 1}).async_acquire();
    held.release();
    urgent.wait();
    CHECK_FALSE(task.ready());
}

TEST_CASE("acquire inside a task needs a slot of its own") {
    gate limit{2};
    const job take = [&] {
        const taskgate::permit slot = limit.acquire();
        CHECK(limit.active_count() == 2);
    };
    blocker other{limit};
    auto waiter = limit.spawn(take);
    CHECK(stays_unready(waiter));
    other.release();
    CHECK(outcome(waiter) == "ok");

    limit.set_concurrency(1);
    CHECK(outcome(limit.spawn(take)) == "deadlock");
    check_all_slots_work(limit, 1);
}

TEST_CASE("a task may own a permit of its own gate, whether it runs or is cancelled") {
    gate limit{2};
    const auto keep = [](const taskgate::permit& /*slot*/) {};
    limit.spawn(keep, limit.acquire()).get();
    CHECK(limit.active_count() == 0);
    taskgate::permit slot = limit.acquire();
    limit.pause();
    CHECK(limit.spawn(keep, std::move(slot)).cancel());
    CHECK(limit.active_count() == 0);
}

TEST_CASE("try_acquire takes a free slot though a task has only just been submitted") {
    gate limit{{.concurrency = 8, .capacity = 100, .per_key = 4}};
    for (int round = 0; round < 100; ++round) {
        limit.post(nothing);
        REQUIRE(limit.try_acquire());
        limit.wait_idle();
    }
}

TEST_CASE("destroying a gate cancels requests for permits, and waits for one that stops a task") {
    std::optional<gate> limit{std::in_place, 1};
    taskgate::permit held = limit->acquire();
    auto request = limit->async_acquire();
    auto task = limit->spawn(nothing);
    auto destroyed = elsewhere([&] { limit.reset(); });
    CHECK(outcome(request) == "cancelled");
    CHECK(stays_unready(task));
    held.release();
    destroyed.get();
    CHECK(task.ready());
}

TEST_CASE("close wakes a caller from outside that is blocked in acquire") {
    gate limit{1};
    taskgate::permit held = limit.acquire();
    auto waiter = elsewhere([&] { static_cast<void>(limit.acquire()); });
    wait_until([&] { return limit.pending_count() == 1; });
    limit.close();
    CHECK(becomes_ready(waiter));
    held.release();
    CHECK(outcome(waiter) == "closed");
}

TEST_CASE("destroying a gate waits for a permit that stops awaited work") {
    std::optional<gate> limit{std::in_place,
                              taskgate::gate_options{.concurrency = 4, .per_key = 1}};
    const taskgate::gate_view keyed = limit->with({.key = 1});
    taskgate::permit held = keyed.acquire();
    auto parent = limit->spawn(job{[&] { keyed.spawn(nothing).get(); }});
    auto destroyed = elsewhere([&] { limit.reset(); });
    CHECK(stays_unready(parent));
    held.release();
    destroyed.get();
    CHECK(outcome(parent) == "ok");
}
