// taskgate::jobserver() with the test in make's place.

#include <array>

#include <jobserver/makeflags.hpp>

#include "../busy_lender.hpp"
#include "../eventually.hpp"
#include "../support.hpp"
#include "fake_make.hpp"  // from the system's folder

TEST_CASE_FIXTURE(fake_make, "the first task needs no token, and each other waits for one") {
    const taskgate::gate limit = jobserver_gate();
    auto implicit = limit.try_acquire();
    REQUIRE(implicit.has_value());
    CHECK_FALSE(limit.try_acquire_for(std::chrono::milliseconds{20}).has_value());

    add(1);
    const auto second = limit.acquire();
    CHECK(free_tokens() == 0);
    implicit.reset();
    CHECK(free_tokens() == 1);
}

TEST_CASE_FIXTURE(fake_make,
                  "a task lends the only slot to the work that it waits for in another gate") {
    const taskgate::gate outer = jobserver_gate();
    const taskgate::gate inner = jobserver_gate();
    support::gauge running;
    auto result = outer.spawn([&] {
        inner.for_each(support::numbers(20), [&](int /*item*/) { running.visit(); });
        return inner.spawn([&] { return outer.spawn([] { return 7; }).get(); }).get();
    });
    CHECK(result.get() == 7);
    CHECK(running.peak() == 1);
}

TEST_CASE_FIXTURE(fake_make, "an unordered stream's reader and a producer lend the only slot too") {
    const taskgate::gate outer = jobserver_gate();
    const taskgate::gate inner{{.max_pending = 1, .shared = taskgate::jobserver()}};
    const taskgate::gate* target = &outer;
    SUBCASE("in their own gate") {}
    SUBCASE("in another") { target = &inner; }
    support::gauge running;
    const auto item = [&](int /*number*/) { return running.visit(), 1; };
    auto results = outer.spawn([&] {
        int count = 0;
        for (const int one : target->stream(support::numbers(5), item, {.ordered = false})) {
            running.visit();
            count += one;
        }
        for (int i = 0; i < 5; ++i) inner.post(running.visitor()), running.visit();
        return count;
    });
    CHECK(results.get() == 5);
    inner.wait_idle();
    CHECK(running.peak() == 1);
}

TEST_CASE_FIXTURE(fake_make, "a stream's reader does not go on while an item has its slot") {
    support::latch first_runs;
    support::latch first_may_end;
    const taskgate::gate outer = jobserver_gate();
    const taskgate::gate inner{{.concurrency = 2, .shared = taskgate::jobserver()}};
    const auto item = [&](int number) {
        if (number == 0) first_runs.count_down(), first_may_end.wait();
        return number;
    };
    std::promise<void> has_read;
    auto reader = outer.spawn([&] {
        auto results = inner.stream(support::numbers(2), item, {.ordered = false});
        static_cast<void>(results.begin());
        has_read.set_value();
    });
    first_runs.wait();
    add(1);  // for the second item
    support::wait_until([&] { return inner.stats().succeeded == 1; });
    CHECK(support::stays_unready(has_read.get_future()));
    first_may_end.count_down();
    reader.get();
}

TEST_CASE_FIXTURE(fake_make,
                  "a wait through a second gate and back finds a slot, though both are full") {
    const taskgate::gate outer{{.concurrency = 1, .shared = taskgate::jobserver()}};
    const taskgate::gate inner{{.concurrency = 1, .shared = taskgate::jobserver()}};
    const auto back = [&] { return outer.spawn([] { return 7; }).get(); };
    CHECK(outer.spawn([&] { return inner.spawn(back).get(); }).get() == 7);
}

TEST_CASE_FIXTURE(fake_make, "work borrows its key from a busy waiter and its slot from another") {
    add(1);
    taskgate::gate limit{{.concurrency = 2, .per_key = 1, .shared = taskgate::jobserver()}};
    CHECK(support::outcome_behind_a_busy_lender(limit, support::nothing, nullptr,
                                                taskgate::jobserver()) == "ok");
    CHECK(limit.stats().succeeded == 3);
}

TEST_CASE_FIXTURE(fake_make, "a token that comes after its task was cancelled is left alone") {
    const taskgate::gate limit = jobserver_gate();
    const auto implicit = limit.acquire();
    auto waiting = limit.spawn([] {});
    waiting.cancel();
    CHECK_THROWS_AS(waiting.get(), taskgate::cancelled);
    add(1);
    CHECK(eventually([&] { return free_tokens() == 1; }));
}

TEST_CASE_FIXTURE(fake_make, "gates that come and go share one implicit slot and lose no token") {
    add(2);
    support::gauge running;
    const auto use_gates = [&] {
        for (int round = 0; round < 50; ++round) {
            const taskgate::gate limit = jobserver_gate();
            for (int i = 0; i < 10; ++i) limit.post(running.visitor());
        }
    };
    {
        const std::array threads{std::jthread{use_gates}, std::jthread{use_gates},
                                 std::jthread{use_gates}, std::jthread{use_gates}};
    }
    CHECK(running.peak() <= 3);
    CHECK(free_tokens() == 2);
}

TEST_CASE_FIXTURE(fake_make, "a gate with a backlog does not starve another") {
    std::atomic<bool> served{false};
    std::function<void()> again;
    const taskgate::gate busy = jobserver_gate();
    again = [&] {
        if (!served) busy.post(again);
    };
    busy.post(again);
    jobserver_gate().submit([&] { served = true; }).get();
    CHECK(served);
}

TEST_CASE("MAKEFLAGS is read as make writes it") {
    using taskgate::detail::jobserver_address;
    using taskgate::detail::parse_makeflags;
    const jobserver_address ends{.reader = 3, .writer = 4};
    for (const char* flags : {"ks -j4 --jobserver-auth=3,4", " --jobserver-fds=3,4 -j",
                              "--jobserver-auth=fifo:/a --jobserver-auth=3,4",
                              "--jobserver-auth=3,4 -- --jobserver-auth=5,6",
                              "--jobserver-auth=3,4 -Ia\\ --jobserver-auth=5,6"}) {
        CAPTURE(flags);
        CHECK((parse_makeflags(flags) == ends));
    }
    CHECK((parse_makeflags("--jobserver-auth=fifo:/a\\ b,c -k") == jobserver_address{"/a b,c"}));
    CHECK((parse_makeflags("-j4 --jobserver-auth=gmake_semaphore_52") ==
           jobserver_address{.semaphore = "gmake_semaphore_52"}));
    CHECK((parse_makeflags("--jobserver-auth=a\\") == jobserver_address{.semaphore = "a\\"}));

    CHECK_FALSE(parse_makeflags("").has_value());
    for (const std::string value : {"-2,-2", "", "3,", ",4", "3,4x", "99999999999,4"}) {
        CAPTURE(value);
        CHECK_FALSE(parse_makeflags("--jobserver-auth=3,4 --jobserver-auth=" + value).has_value());
    }
}
