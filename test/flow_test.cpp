// Cancellation, back-pressure, pause and close.

#include <array>
#include <optional>

#include "support.hpp"

using namespace support;

namespace {

/// A gate whose queue has no room until it is resumed.
struct full_gate : gate {
    full_gate() : gate{{.concurrency = 1, .max_pending = 1}} {
        pause();
        queued = spawn(nothing);
    }
    taskgate::future<void> queued;
};

}  // namespace

TEST_CASE("clear_queue settles every waiting future, wakes its waiters and spares what runs") {
    gate limit{either_way({.concurrency = 1})};
    CHECK(limit.clear_queue() == 0);
    blocker busy{limit};
    auto submitted = limit.submit(never);
    auto spawned = limit.spawn(never);
    limit.post(never);
    std::array waiters{elsewhere([&] { submitted.get(); }), elsewhere([&] { spawned.get(); })};
    CHECK(stays_unready(waiters[0]));
    CHECK(limit.clear_queue() == 3);
    for (auto& waiter : waiters) CHECK(outcome(waiter) == "cancelled");
    CHECK(limit.active_count() == 1);
    CHECK(limit.pending_count() == 0);
    busy.release();
    check_all_slots_work(limit, 1);
}

TEST_CASE("a cancelled task settles at once and frees its captures, behind one that never ends") {
    const auto witness = std::make_shared<int>();
    std::stop_source source;
    gate limit{either_way({.concurrency = 1, .max_pending = 2})};
    const blocker busy{limit};
    auto by_future = limit.spawn(owning(witness));
    auto by_token = limit.with({.stop = source.get_token()}).submit(owning(witness));

    CHECK(by_future.cancel());
    CHECK(by_future.ready());
    CHECK(witness.use_count() == 2);
    CHECK_FALSE(by_future.cancel());
    source.request_stop();
    CHECK(outcome(by_token) == "cancelled");
    CHECK(outcome(by_future) == "cancelled");
    CHECK(witness.use_count() == 1);
    CHECK(limit.pending_count() == 0);
    CHECK((limit.try_post(nothing) && limit.try_post(nothing)));
}

TEST_CASE("a cancelled task uses no rate quota") {
    const gate limit{{.concurrency = 1, .rate = {.starts = 2, .per = 1h}}};
    blocker busy{limit};
    CHECK(limit.spawn(never).cancel());
    auto next = limit.spawn(nothing);
    busy.release();
    CHECK(outcome(next) == "ok");
}

TEST_CASE("cancelling from the middle of the queue keeps the order of the rest") {
    journal log;
    gate limit{1};
    limit.pause();
    std::vector<taskgate::future<void>> queued;
    for (const char* name : {"a", "b", "c", "d", "e"})
        queued.push_back(limit.spawn(log.writer(name)));
    for (const std::size_t which : {2U, 0U, 4U}) CHECK(queued[which].cancel());
    limit.post(log.writer("f"));
    limit.resume();
    limit.wait_idle();
    CHECK(log.text() == "b d f");
}

TEST_CASE("a task whose token has fired already never runs") {
    std::stop_source source;
    source.request_stop();
    const gate limit{1};
    const auto stopped = limit.with({.stop = source.get_token()});
    CHECK(outcome(stopped.submit(never)) == "cancelled");
    CHECK(outcome(stopped.spawn(never)) == "cancelled");
    CHECK(limit.stats().cancelled == 2);
}

TEST_CASE("a running task is asked to stop, and keeps its slot until it returns") {
    std::stop_source source;
    gate limit{either_way({.concurrency = 1})};
    const std::array<std::function<void(const taskgate::future<int>&)>, 3> ways{
        [](const auto& running) { CHECK_FALSE(running.cancel()); },
        [&](const auto& /*running*/) { CHECK(limit.cancel() == 0); },
        [&](const auto& /*running*/) { source.request_stop(); }};
    for (const auto& ask_to_stop : ways) {
        latch started;
        latch released;
        auto running = limit.with({.stop = source.get_token()}).spawn([&](std::stop_token stop) {
            stoppable(started)(std::move(stop));
            released.wait();
            return 7;
        });
        started.wait();
        ask_to_stop(running);
        const auto next = limit.spawn(nothing);
        CHECK(stays_unready(next));
        CHECK_FALSE(running.ready());
        released.count_down();
        CHECK(running.get() == 7);
        next.wait();
    }
}

TEST_CASE("a task that throws cancelled counts as cancelled only if it was asked to stop") {
    journal errors;
    latch started;
    gate limit{{.concurrency = 1, .on_error = errors.on_error()}};
    limit.post([&](std::stop_token stop) {
        stoppable(started)(std::move(stop));
        throw taskgate::cancelled{};
    });
    started.wait();
    limit.cancel();
    limit.wait_idle();
    CHECK(limit.stats().cancelled == 1);
    CHECK(errors.text().empty());
    limit.spawn(job{[] { throw taskgate::cancelled{}; }}).wait();
    CHECK(limit.stats().failed == 1);
}

TEST_CASE("cancel empties the queue and stops what runs, and later tasks start afresh") {
    latch started{2};
    gate limit{2};
    std::array running{limit.submit(stoppable(started)), limit.submit(stoppable(started))};
    started.wait();
    auto queued = limit.submit(never);
    CHECK(limit.cancel() == 1);
    taskgate::get_all(running);
    CHECK(outcome(queued) == "cancelled");
    CHECK_FALSE(limit.spawn(&std::stop_token::stop_requested).get());
}

TEST_CASE("stopping one task stops neither its neighbours nor the caller's source") {
    const std::stop_source source;
    latch started{2};
    const gate limit{2};
    const auto view = limit.with({.stop = source.get_token()});
    const auto first = view.spawn(stoppable(started));
    const auto second = view.spawn(stoppable(started));
    started.wait();
    first.cancel();
    first.wait();
    CHECK(stays_unready(second));
    CHECK_FALSE(source.stop_requested());
    second.cancel();
}

TEST_CASE("a stop callback may call back into the gate") {
    journal log;
    latch started;
    gate limit{1};
    const auto running = limit.spawn([&](const std::stop_token& stop) {
        latch called;
        const std::stop_callback callback{stop, [&] {
                                              limit.clear_queue();
                                              limit.post(log.writer("followed"));
                                              called.count_down();
                                          }};
        started.count_down();
        called.wait();
    });
    started.wait();
    running.cancel();
    limit.wait_idle();
    CHECK(log.text() == "followed");
}

TEST_CASE("a task may fire the token that it and its siblings were given") {
    std::stop_source source;
    gate limit{1};
    const auto view = limit.with({.stop = source.get_token()});
    limit.pause();
    auto first = view.spawn(job{[&] { source.request_stop(); }});
    auto second = view.spawn(never);
    limit.resume();
    CHECK(outcome(first) == "ok");
    CHECK(outcome(second) == "cancelled");
}

TEST_CASE("whatever races with cancellation, a task either runs once or settles as cancelled") {
    constexpr std::size_t tasks = 24;
    const taskgate::gate_options options = either_way({.concurrency = 2});
    for (int round = 0; round < scaled(1000); ++round) {
        std::array<std::atomic<int>, tasks> runs{};
        std::vector<taskgate::future<void>> futures;
        std::stop_source source;
        std::optional<gate> limit{std::in_place, options};
        limit->pause();
        for (std::atomic<int>& count : runs) {
            const auto token = futures.size() % 3 == 0 ? source.get_token() : std::stop_token{};
            futures.push_back(limit->with({.stop = token}).spawn(counting(count)));
        }
        latch go{2};
        auto canceller = elsewhere([&] {
            go.arrive_and_wait();
            for (std::size_t i = 0; i < tasks; i += 2) futures[i].cancel();
            source.request_stop();
        });
        go.arrive_and_wait();
        limit->resume();
        if (round % 2 == 0) limit->clear_queue();
        limit.reset();
        for (const auto& future : futures) REQUIRE(future.ready());
        canceller.get();
        for (std::size_t i = 0; i < tasks; ++i) {
            REQUIRE(runs.at(i) <= 1);
            REQUIRE(outcome(futures[i]) == (runs.at(i) == 1 ? "ok" : "cancelled"));
        }
    }
}

TEST_CASE("tasks that are cancelled or throw just as they are admitted leave full capacity") {
    gate limit{{.concurrency = 4, .max_pending = 8, .capacity = 8, .per_key = 4}};
    const auto view = limit.with({.weight = 2, .key = "k"});
    const job churn = [&] {
        for (int i = 0; i < scaled(10'000); ++i) {
            const auto task = view.spawn(i % 3 == 0 ? failing("boom") : nothing);
            if (i % 5 == 0) std::this_thread::yield();
            if (i % 2 == 0) task.cancel();
        }
    };
    taskgate::get_all(std::array{elsewhere(churn), elsewhere(churn)});
    limit.wait_idle();
    const taskgate::gate_stats stats = limit.stats();
    CHECK(stats.succeeded + stats.failed + stats.cancelled == 2 * scaled(10'000));
    const blocker all{view, 4};
    for (int i = 0; i < 8; ++i) CHECK(limit.try_post(nothing));
    CHECK_FALSE(limit.try_post(nothing));
}

TEST_CASE("a million queued tasks finish or are cancelled at once without recursion") {
    const int tasks = scaled(1'000'000);
    std::stop_source source;
    gate limit{1};
    taskgate::group members{limit};
    const auto fill = [&](const auto& where, int count) {
        limit.pause();
        for (int i = 0; i < count; ++i) where.post([] {});
    };
    fill(limit, tasks);
    limit.resume();
    limit.wait_idle();
    CHECK(limit.stats().succeeded == tasks);
    fill(limit, tasks);
    CHECK(limit.clear_queue() == tasks);
    fill(members, tasks);
    members.cancel();
    members.wait();
    fill(limit.with({.stop = source.get_token()}), tasks / 4);
    source.request_stop();
    limit.wait_idle();
    CHECK(limit.stats().cancelled == 2 * tasks + tasks / 4);
}

TEST_CASE("cancelling a task does not search the queue") {
    // From the middle outwards, so a search from either end would take hours.
    const auto half = static_cast<std::size_t>(scaled(200'000));
    gate limit{1};
    limit.pause();
    std::vector<taskgate::future<void>> queued(2 * half);
    for (auto& each : queued) each = limit.spawn(never);
    for (std::size_t i = 0; i < half; ++i) {
        queued[half + i].cancel();
        queued[half - 1 - i].cancel();
    }
    CHECK(limit.pending_count() == 0);
}

TEST_CASE("a producer blocks while the queue is full, until room is made in any way") {
    const std::array<void (*)(full_gate&), 3> ways{[](full_gate& limit) { limit.resume(); },
                                                   [](full_gate& limit) { limit.clear_queue(); },
                                                   [](full_gate& limit) { limit.queued.cancel(); }};
    for (const auto make_room : ways) {
        full_gate limit;
        auto producer = elsewhere([&] { limit.post(nothing); });
        CHECK(stays_unready(producer));
        CHECK(limit.pending_count() == 1);
        make_room(limit);
        CHECK(outcome(producer) == "ok");
    }
}

TEST_CASE("many producers never overfill a small queue, and all get through") {
    gate limit{either_way({.concurrency = 2, .max_pending = 3})};
    gauge pending;
    const job produce = [&] {
        for (int i = 0; i < scaled(2000); ++i) {
            limit.post(nothing);
            const auto now = static_cast<long>(limit.pending_count());
            if (now > 3 + 2) pending.add(now);  // two may be about to start
        }
    };
    taskgate::get_all(std::array{elsewhere(produce), elsewhere(produce), elsewhere(produce)});
    limit.wait_idle();
    CHECK(pending.peak() == 0);
    CHECK(limit.stats().succeeded == 3 * scaled(2000));
}

TEST_CASE("a blocked producer honours its stop token") {
    std::stop_source source;
    const full_gate limit;
    auto producer = elsewhere([&] {
        CHECK(outcome(limit.with({.stop = source.get_token()}).submit(never)) == "cancelled");
    });
    CHECK(stays_unready(producer));
    source.request_stop();
    CHECK(outcome(producer) == "ok");
    CHECK(limit.pending_count() == 1);
}

TEST_CASE("a blocked producer honours start_within") {
    const full_gate limit;
    const auto before = steady_clock::now();
    auto late = limit.with({.start_within = 10ms}).spawn(never);
    CHECK(steady_clock::now() - before >= 10ms);
    CHECK(outcome(late) == "expired");
    CHECK(limit.stats().expired == 1);
}

TEST_CASE("the gate's own tasks may exceed max_pending") {
    const gate limit{either_way({.concurrency = 1, .max_pending = 1})};
    const job parent = [&] {
        for (int i = 0; i < 10; ++i) limit.post(nothing);
        CHECK(limit.pending_count() == 10);
    };
    limit.spawn(parent).get();
}

TEST_CASE("the try_ verbs refuse a full queue and leave their arguments unmoved") {
    full_gate limit;
    const auto read = [](std::unique_ptr<int> number) { return *number; };
    auto number = std::make_unique<int>(5);
    // NOLINTBEGIN(bugprone-use-after-move)
    CHECK_FALSE(limit.try_submit(read, std::move(number)));
    CHECK_FALSE(limit.try_spawn(read, std::move(number)));
    CHECK_FALSE(limit.try_post(read, std::move(number)));
    CHECK_FALSE(limit.with({.priority = 9}).try_post(nothing));
    CHECK_FALSE(taskgate::group{limit}.try_post(nothing));
    REQUIRE(number != nullptr);
    CHECK(limit.stats().submitted == 1);

    limit.resume();
    limit.wait_idle();
    CHECK(limit.try_submit(read, std::move(number)).value().get() == 5);
    // NOLINTEND(bugprone-use-after-move)
    CHECK(limit.try_spawn(read, std::make_unique<int>(6)).value().get() == 6);
    CHECK(limit.try_post(nothing));
}

TEST_CASE("the try_ verbs accept a burst that fits the free slots and the queue") {
    gate limit{{.concurrency = 8, .max_pending = 2}};
    for (int round = 0; round < 20; ++round) {
        latch released;
        int accepted = 0;
        while (limit.try_post(job{[&] { released.wait(); }})) ++accepted;
        CHECK(accepted == 10);
        released.count_down();
        limit.wait_idle();
    }
}

TEST_CASE("pause lets running tasks finish and starts nothing until resume") {
    gate limit{either_way({.concurrency = 1})};
    blocker busy{limit};
    auto queued = limit.submit(nothing);
    limit.pause();
    limit.pause();
    busy.release();
    wait_until([&] { return limit.active_count() == 0; });
    CHECK(stays_unready(queued));
    CHECK_FALSE(limit.wait_idle_for(1ms));
    limit.resume();
    CHECK(outcome(queued) == "ok");
}

TEST_CASE("resume fills every slot") {
    latch all{5};
    gate limit{5};
    limit.resume();
    limit.pause();
    for (int i = 0; i < 5; ++i) limit.post(all.meeting());
    CHECK(limit.pending_count() == 5);
    limit.resume();
    limit.wait_idle();
}

TEST_CASE("destroying a paused gate resumes it, even if a task pauses it again") {
    journal log;
    {
        gate limit{either_way({.concurrency = 1})};
        limit.pause();
        limit.post(job{[&] { limit.pause(); }});
        limit.post(log.writer("ran"));
    }
    CHECK(log.text() == "ran");
}

TEST_CASE("after close, every verb refuses callers from outside") {
    gate limit{1};
    taskgate::group members{limit};
    limit.close();
    limit.close();
    CHECK_THROWS_AS(limit.submit(never), taskgate::closed);
    CHECK_THROWS_AS(limit.spawn(never), taskgate::closed);
    CHECK_THROWS_AS(limit.post(never), taskgate::closed);
    CHECK_THROWS_AS(limit.try_submit(never), taskgate::closed);
    CHECK_THROWS_AS(limit.try_spawn(never), taskgate::closed);
    CHECK_THROWS_AS(limit.try_post(never), taskgate::closed);
    CHECK_THROWS_AS(limit.with({.priority = 1}).post(never), taskgate::closed);
    CHECK_THROWS_AS(members.post(never), taskgate::closed);
    CHECK_THROWS_AS(limit.for_each(numbers(2), twice), taskgate::closed);
    CHECK_THROWS_AS(static_cast<void>(limit.acquire()), taskgate::closed);
    CHECK_THROWS_AS(static_cast<void>(limit.try_acquire()), taskgate::closed);
    CHECK(limit.stats().submitted == 0);
}

TEST_CASE("close wakes blocked producers with closed") {
    full_gate limit;
    const job produce = [&] { limit.post(never); };
    std::array producers{elsewhere(produce), elsewhere(produce)};
    CHECK(stays_unready(producers[0]));
    limit.close();
    for (auto& producer : producers) CHECK(outcome(producer) == "closed");
    limit.resume();
    CHECK(outcome(limit.queued) == "ok");
}

TEST_CASE("after close, accepted tasks still run, submit and retry") {
    journal log;
    gate limit{either_way({.concurrency = 1})};
    limit.pause();
    limit.with({.retry = {.attempts = 2, .backoff = 1ms}}).submit(job{[&] {
        limit.spawn(log.writer("child")).get();
        throw std::runtime_error{"again"};
    }});
    limit.close();
    limit.resume();
    limit.wait_idle();
    CHECK(log.text() == "child child");
}

TEST_CASE("a submission that races with close is either refused or waited for") {
    for (int round = 0; round < scaled(100); ++round) {
        std::atomic<int> ran{0};
        std::atomic<int> accepted{0};
        gate limit{2};
        auto producer = elsewhere([&] {
            for (;; ++accepted) {
                limit.post(counting(ran));
                if (accepted % 256 == 255) std::this_thread::yield();  // lest it flood a busy core
            }
        });
        while (accepted == 0) std::this_thread::yield();
        limit.close();
        limit.wait_idle();
        const int ran_by_then = ran;
        REQUIRE(outcome(producer) == "closed");
        REQUIRE(ran_by_then == accepted);
    }
}

TEST_CASE("a token that has fired counts at once, even while its other callbacks are slow") {
    journal errors;
    std::stop_source source;
    latch started;
    latch callback_began;
    latch callback_released;
    gate limit{{.concurrency = 1, .on_error = errors.on_error()}};
    const auto view = limit.with({.stop = source.get_token()});
    view.post(job{[&] {
        started.count_down();
        callback_began.wait();
        if (source.stop_requested()) throw taskgate::cancelled{};
    }});
    started.wait();
    auto queued = view.spawn(never);
    const std::stop_callback slow{source.get_token(), [&] {
                                      callback_began.count_down();
                                      callback_released.wait();
                                  }};
    [[maybe_unused]] const auto stopper = elsewhere([&] { source.request_stop(); });
    CHECK(outcome(queued) == "cancelled");
    callback_released.count_down();
    limit.wait_idle();
    CHECK(errors.text().empty());
}

TEST_CASE("a cancelled task's capture may be the last owner of its gate") {
    auto limit = std::make_shared<gate>(1);
    limit->pause();
    const auto owner = limit->spawn(owning(limit));
    auto later = limit->spawn(nothing);
    limit.reset();
    CHECK(owner.cancel());
    CHECK(outcome(later) == "ok");
}
