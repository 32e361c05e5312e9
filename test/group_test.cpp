#include <array>

#include "support.hpp"

using namespace support;

namespace {

std::string waited(taskgate::group& members) {
    return outcome_of([&] { members.wait(); });
}

}  // namespace

TEST_CASE("a group waits for its own members and for nothing else") {
    std::atomic<int> ran{0};
    const gate limit{3};
    const blocker stranger{limit};
    taskgate::group members{limit};
    members.wait();
    auto submitted = members.submit(twice, 1);
    auto spawned = members.spawn(twice, 2);
    for (int i = 0; i < 50; ++i) members.post(counting(ran));
    CHECK(members.try_post(counting(ran)));
    members.wait();
    CHECK(ran == 51);
    CHECK((is_ready(submitted) && spawned.ready()));
    CHECK(submitted.get() + spawned.get() == 6);
}

TEST_CASE("members count against the gate") {
    gauge running;
    const gate limit{either_way({.concurrency = 2})};
    taskgate::group left{limit};
    taskgate::group right{limit};
    for (int i = 0; i < 200; ++i) (i % 2 == 0 ? left : right).post(running.visitor());
    left.wait();
    right.wait();
    CHECK(running.peak() <= 2);
    CHECK(limit.stats().succeeded == 200);
}

TEST_CASE("the first failure cancels the waiting members and no stranger") {
    journal errors;
    gate limit{either_way({.concurrency = 1, .on_error = errors.on_error()})};
    taskgate::group members{limit};
    limit.pause();
    auto failed = members.submit(failing("boom"));
    auto sibling = members.spawn(never);
    members.post(never);
    auto stranger = limit.submit(nothing);
    limit.resume();
    CHECK(waited(members) == "boom");
    CHECK(outcome(failed) == "boom");
    CHECK(outcome(sibling) == "cancelled");
    CHECK(outcome(stranger) == "ok");
    CHECK(errors.text().empty());
}

TEST_CASE("a failure asks running members to stop, and is thrown once they have returned") {
    latch started;
    latch released;
    const gate limit{2};
    taskgate::group members{limit};
    members.post([&](std::stop_token stop) {
        stoppable(started)(std::move(stop));
        released.wait();
        throw std::runtime_error{"second"};
    });
    started.wait();
    members.post(failing("first"));
    auto waiter = elsewhere([&] { members.wait(); });
    CHECK(stays_unready(waiter));
    released.count_down();
    CHECK(outcome(waiter) == "first");
}

TEST_CASE("a failed group cancels new members until wait has ended, and then works again") {
    const gate limit{1};
    taskgate::group members{limit};
    members.spawn(job{[] { throw 42; }}).wait();
    CHECK(outcome(members.spawn(never)) == "cancelled");
    CHECK_THROWS_AS(members.wait(), int);
    CHECK(outcome(members.spawn(nothing)) == "ok");
    CHECK(waited(members) == "ok");
}

TEST_CASE("cancelling a group stops its members and gives wait nothing to throw") {
    latch started;
    const gate limit{either_way({.concurrency = 1})};
    taskgate::group members{limit};
    members.post(stoppable(started));
    started.wait();
    auto queued = members.submit(never);
    members.cancel();
    CHECK(outcome(queued) == "cancelled");
    CHECK(outcome(members.submit(never)) == "cancelled");
    CHECK(waited(members) == "ok");
    CHECK(outcome(members.submit(nothing)) == "ok");
}

TEST_CASE("cancelling one member leaves the others, but clearing the gate fails the group") {
    gate limit{1};
    taskgate::group members{limit};
    limit.pause();
    CHECK(members.spawn(never).cancel());
    auto other = members.spawn(nothing);
    limit.resume();
    CHECK(waited(members) == "ok");
    CHECK(outcome(other) == "ok");

    limit.pause();
    members.post(never);
    limit.clear_queue();
    CHECK(waited(members) == "cancelled");
}

TEST_CASE("members may add members and cancel their group, but not wait for it") {
    std::atomic<int> ran{0};
    const gate limit{either_way({.concurrency = 1})};
    taskgate::group members{limit};
    const job relay = [&] {
        members.post(++ran < 100 ? relay : never);
        if (ran == 100) members.cancel();
    };
    members.post(relay);
    members.wait();
    CHECK(ran == 100);

    members.post(job{[&] { members.wait(); }});
    CHECK_THROWS_AS(members.wait(), std::logic_error);
}

TEST_CASE("destroying a group waits, and reports a failure that nobody waited for") {
    journal log;
    gate limit{either_way({.concurrency = 1, .on_error = log.on_error()})};
    {
        const taskgate::group members{limit};
        members.post(log.writer("ran"));
        members.post(failing("unheard"));
    }
    limit.wait_idle();
    CHECK(log.text() == "ran unheard");
}

TEST_CASE("a group that is destroyed by an exception cancels first") {
    latch started;
    const gate limit{1};
    const job unwind = [&] {
        const taskgate::group members{limit};
        members.post(stoppable(started));
        members.post(never);
        started.wait();
        throw std::runtime_error{"unwinding"};
    };
    CHECK(outcome_of(unwind) == "unwinding");
    CHECK(limit.active_count() == 0);
}

TEST_CASE("a group that lives wholly inside a destructor during unwinding runs its members") {
    journal log;
    const gate limit{1};
    outcome_of([&] {
        const auto cleanup =
            on_destruction([&] { taskgate::group{limit}.post(log.writer("ran")); });
        throw std::runtime_error{"unwinding"};
    });
    CHECK(log.text() == "ran");
}

TEST_CASE("groups nest inside tasks at any limit, even on a paused gate") {
    const taskgate::gate_options options = either_way({});
    for (const int slots : {1, 3}) {
        std::atomic<int> leaves{0};
        gate limit{options};
        limit.set_concurrency(slots);
        const std::function<void(int)> branch = [&](int depth) {
            if (depth == 0) {
                if (++leaves == 100) limit.pause();
                return;
            }
            taskgate::group children{limit};
            for (int i = 0; i < 3; ++i) children.post(branch, depth - 1);
            if (depth % 2 == 0) children.wait();  // or else the destructor does
        };
        limit.spawn(branch, 6).get();
        CHECK(leaves == 729);
    }
}

TEST_CASE("a waiter inside a task also runs members that arrive later from outside") {
    latch member_running;
    latch added;
    const gate limit{1};
    taskgate::group members{limit};
    auto waiter = limit.spawn(job{[&] {
        members.post(job{[&] {
            member_running.count_down();
            added.wait();
        }});
        members.wait();
    }});
    member_running.wait();
    members.post(failing("late"));
    added.count_down();
    CHECK(outcome(waiter) == "late");
}

TEST_CASE("several threads may wait for one group") {
    const gate limit{1};
    taskgate::group members{limit};
    blocker busy{members};
    const job wait = [&] { members.wait(); };
    std::array waiters{elsewhere(wait), elsewhere(wait)};
    CHECK(stays_unready(waiters[0]));
    busy.release();
    taskgate::get_all(waiters);
}

TEST_CASE("a group gives its view's options to every member, unless with replaces them") {
    journal log;
    gate limit{{.concurrency = 1, .ageing = 1h}};
    taskgate::group urgent{limit.with({.priority = 5})};
    limit.pause();
    urgent.with({.key = "k"}).post(log.writer("replaced"));
    limit.with({.priority = 1}).post(log.writer("stranger"));
    urgent.post(log.writer("member"));
    limit.resume();
    urgent.wait();
    CHECK(log.text() == "member stranger replaced");
}

TEST_CASE("a member that expires fails its group") {
    gate limit{1};
    limit.pause();
    taskgate::group members{limit};
    members.post(never);
    members.with({.start_within = 1ms}).post(never);
    CHECK(waited(members) == "expired");
}

TEST_CASE("only a member's last attempt fails its group, which cancels waiting retries") {
    std::atomic<int> attempts{0};
    const gate limit{1};
    taskgate::group members{limit};
    auto resting = members.with({.retry = {.attempts = 2, .backoff = 1h}}).spawn(failing("early"));
    members.with({.retry = {.attempts = 3, .backoff = 1ms}}).post(job{[&] {
        throw std::runtime_error{std::to_string(++attempts)};
    }});
    CHECK(waited(members) == "3");
    CHECK(outcome(resting) == "cancelled");
}

TEST_CASE("cancelling a group frees members that wait for a key, a weight or the rate") {
    const gate limit{{.capacity = 10, .per_key = 1, .rate = {.starts = 2, .per = 1h}}};
    const blocker holder{limit.with({.weight = 5, .key = "k"})};
    taskgate::group members{limit};
    members.with({.key = "k"}).post(never);
    members.with({.weight = 10}).post(never);
    auto behind = limit.spawn(nothing);
    members.cancel();
    members.wait();
    CHECK(outcome(behind) == "ok");
    members.post(never);
    members.cancel();
    members.wait();
    CHECK(limit.pending_count() == 0);
}

TEST_CASE("a group may be destroyed the moment its last member ends") {
    const gate limit{either_way({.concurrency = 2})};
    for (int round = 0; round < scaled(5000); ++round) {
        int written = 0;
        taskgate::group{limit}.post(job{[&] { written = 1; }});
        REQUIRE(written == 1);
    }
}

TEST_CASE("a member's capture may be the last owner of its group") {
    journal log;
    gate limit{either_way({.concurrency = 1, .on_error = log.on_error()})};
    auto members = std::make_shared<taskgate::group>(limit);
    limit.pause();
    members->post(owning(members));
    members->post(log.writer("ran"));
    members->post(failing("unheard"));
    members.reset();
    limit.resume();
    limit.wait_idle();
    CHECK(log.text() == "ran unheard");
}

TEST_CASE("a waiter runs a member that may start, though an earlier one waits for its key") {
    latch second_ran;
    const gate limit{{.concurrency = 2, .per_key = 1}};
    const job parent = [&] {
        taskgate::group members{limit};
        members.with({.key = "stalled"}).post(nothing);
        members.with({.key = "free"}).post(job{[&] { second_ran.count_down(); }});
        members.wait();
    };
    limit.with({.key = "stalled"}).post(job{[&] { second_ran.wait(); }});
    CHECK(becomes_ready(limit.spawn(parent)));
    second_ran.count_down();
}

TEST_CASE("a producer that is blocked on a full queue wakes when its group is cancelled") {
    gate limit{{.concurrency = 1, .max_pending = 1}};
    limit.pause();
    limit.post(nothing);
    taskgate::group members{limit};
    auto producer = elsewhere([&] { CHECK(outcome(members.submit(never)) == "cancelled"); });
    CHECK(stays_unready(producer));
    members.cancel();
    CHECK(becomes_ready(producer));
    limit.resume();
}
