// A shared limit when processes, connections and the server fail.

#include <csignal>

#include "fixture.hpp"
#include "relay.hpp"
#include "scenes.hpp"

using doctest::Contains;

TEST_CASE_FIXTURE(scenes, "a killed holder's slot comes back within one lease") {
    taskgate::gate limit = gate_on(open(1, short_lease));
    auto holder = worker("hold");
    REQUIRE(eventually([&] { return seen->tasks.running == 1; }));
    auto next = limit.submit(redis::fencing_token);
    REQUIRE(comes_to(1, 1));
    holder.kill();
    check_leases_end_within_one_term();
    CHECK(next.get() > seen->last_token);
}

TEST_CASE_FIXTURE(fixture, "a killed waiter holds up those behind it for one lease at most") {
    taskgate::gate limit = gate_on(open(1));
    taskgate::permit slot = limit.acquire();
    lease = 500ms;
    auto waiter = worker("once");
    REQUIRE(comes_to(1, 1));
    waiter.kill();
    auto next = limit.submit([] {});
    slot.release();
    CHECK(next.wait_for(30s) == std::future_status::ready);
    CHECK(comes_to(0, 0));
}

TEST_CASE_FIXTURE(fixture, "a holder stopped beyond its lease is overtaken, and is told so") {
    taskgate::gate limit = gate_on(open(1));
    lease = short_lease;
    auto holder = workers("hold", 1);
    REQUIRE(eventually([&] { return seen->last_token != 0; }));
    holder[0].signal(SIGSTOP);
    running_task successor{limit};
    CHECK(successor.token() > seen->last_token);

    holder[0].signal(SIGCONT);
    CHECK(eventually([&] { return seen->asked_to_stop == 1; }));
    // Its task goes on regardless, so it counts again and nobody else gets in.
    CHECK(comes_to(2, 0));
    auto next = limit.submit([] {});
    successor.end();
    CHECK(comes_to(1, 1));
    CHECK_FALSE(is_ready(next));
    finish(holder);
    next.get();
}

TEST_CASE_FIXTURE(fixture,
                  "a task cut off from the server is asked to stop before another starts") {
    taskgate::gate other = gate_on(open(1, 2s));
    relay network{server};
    taskgate::gate limit = gate_on(join(network));
    running_task task{limit};
    network.lose(relay::loss::everything);
    CHECK(other.submit([&] { return task.asked_to_stop(); }).get());

    auto queued_meanwhile = limit.submit([] {});
    task.end();
    CHECK(eventually([&] { return outages == 1; }));
    CHECK_FALSE(is_ready(queued_meanwhile));
    network.lose(relay::loss::nothing);
    queued_meanwhile.get();
}

TEST_CASE_FIXTURE(fixture, "a restarted server grants no slot that is still in use") {
    taskgate::gate holder = gate_on(open(1, 1500ms));
    SUBCASE("when it comes back empty") {}
    SUBCASE("when it comes back with data from before the grant") { ask({"SAVE"}); }
    running_task task{holder};
    SUBCASE("when it comes back with all its data") { ask({"SAVE"}); }
    server.kill();
    server.start();

    taskgate::gate newcomer = gate_on(join());
    auto next = newcomer.submit(redis::fencing_token);
    CHECK(next.wait_for(lease + 200ms) == std::future_status::timeout);
    CHECK(comes_to(1, 1));
    CHECK_FALSE(task.asked_to_stop());
    task.end();
    CHECK(next.get() > task.token());
}

TEST_CASE_FIXTURE(scenes, "a restarted server waits out a holder that cannot reach it") {
    check_restart_waits_out_a_holder(server, open(1, short_lease));
}

TEST_CASE_FIXTURE(fixture, "clients restore a resize and the token count to an emptied server") {
    taskgate::gate limit = gate_on(open(3, 300ms));
    redis::resize(server.url(), name, 2);
    // As if the server's clock had been far ahead until now.
    ask({"HSET", key("state"), "block", "8000000000000000"});
    const auto before = limit.submit(redis::fencing_token).get();
    ask({"FLUSHALL"});
    CHECK(limit.submit(redis::fencing_token).get() > before);
    CHECK_THROWS_WITH_AS((void)join(), Contains("with size 2"), redis::size_mismatch);
}

TEST_CASE_FIXTURE(fixture, "a task whose lease the server has dropped is asked to stop") {
    taskgate::gate limit = gate_on(open(2));
    const running_task task{limit};
    const auto member = ask({"ZRANGE", key("leases"), "0", "0"});
    // As if the server's clock had jumped ahead.
    ask({"ZADD", key("leases"), "0", member->element[0]->str});
    limit.submit([] {}).get();
    CHECK(eventually([&] { return task.asked_to_stop(); }));
}

TEST_CASE_FIXTURE(fixture, "flushed scripts go unnoticed") {
    taskgate::gate limit = gate_on(open(2));
    const running_task task{limit};
    ask({"SCRIPT", "FLUSH"});
    CHECK(limit.submit(redis::fencing_token).get() > task.token());
    CHECK_FALSE(task.asked_to_stop());
    CHECK(outages == 0);
}

TEST_CASE_FIXTURE(scenes, "dropped connections cost no slot and break neither limit nor tokens") {
    const auto limit = open(1);
    auto busy = workers("churn", 3);
    for (int round = 0; round < 12; ++round) {
        REQUIRE(all_advance(3, 5));
        ask({"CLIENT", "KILL", "TYPE", round % 2 == 0 ? "normal" : "pubsub"});
        if (round % 3 == 0) ask({"SCRIPT", "FLUSH"});
    }
    CHECK(all_advance(3, 5));
    finish_and_check_turns(busy);
    CHECK(comes_to(0, 0));
}

TEST_CASE_FIXTURE(scenes, "busy processes keep the limit and token order over a restart") {
    const auto limit = open(1, short_lease);
    auto busy = workers("churn", 3);
    restart_under_load(3);
    finish_and_check_turns(busy);
}

TEST_CASE_FIXTURE(fixture, "a call that is lost halfway neither leaks a slot nor frees one twice") {
    auto loss = relay::loss::nothing;
    SUBCASE("after the server acted") { loss = relay::loss::next_reply; }
    SUBCASE("before it did") { loss = relay::loss::next_request; }
    taskgate::gate other = gate_on(open(3));
    const auto others_slot = other.acquire();
    relay network{server};
    taskgate::gate limit = gate_on(join(network));
    const running_task first{limit};

    network.lose(loss);
    running_task second{limit};
    CHECK(network.lost() == 1);
    CHECK(used() == 3);

    network.lose(loss);
    second.end();
    CHECK(eventually([&] { return network.lost() == 2; }));
    CHECK(limit.try_acquire_for(30s).has_value());
    CHECK(comes_to(2, 0));
    CHECK_FALSE(first.asked_to_stop());
    CHECK(outages == 0);
}

TEST_CASE_FIXTURE(fixture, "a waiter that misses its notice still gets its slot") {
    taskgate::gate holder = gate_on(open(1));
    lease = 2s;
    relay network{server};
    taskgate::gate limit = gate_on(join(network));
    taskgate::permit slot = holder.acquire();
    auto waiting = limit.submit([] {});
    REQUIRE(comes_to(1, 1));

    SUBCASE("on a live connection") { network.lose(relay::loss::notices); }
    SUBCASE("while it reconnects") {
        network.lose(relay::loss::everything);
        ask({"CLIENT", "KILL", "TYPE", "pubsub"});
    }
    slot.release();
    REQUIRE(eventually([&] { return network.lost() > 0 && queued() == 0; }));
    network.lose(relay::loss::nothing);
    CHECK(waiting.wait_for(30s) == std::future_status::ready);
}

TEST_CASE_FIXTURE(fixture, "in an outage nothing starts, and waiting tasks can still leave") {
    taskgate::gate limit = gate_on(open(4, 400ms));
    limit.submit([] {}).get();
    server.kill();
    REQUIRE(eventually([&] { return outages == 1; }));

    auto patient = limit.submit([] { return 7; });
    auto cancelled = limit.spawn([] {});
    cancelled.cancel();
    CHECK_THROWS_AS(cancelled.get(), taskgate::cancelled);
    CHECK_THROWS_AS(limit.with({.start_within = 200ms}).submit([] {}).get(), taskgate::expired);
    CHECK_FALSE(is_ready(patient));
    CHECK(outages == 1);

    server.start();
    CHECK(patient.get() == 7);
    server.kill();
    CHECK(eventually([&] { return outages == 2; }));
}

TEST_CASE_FIXTURE(fixture, "a long outage settles waiting tasks with its cause, until it ends") {
    server.kill();
    taskgate::gate limit = gate_on(redis::limit(
        server.url(), name, {.concurrency = 1, .lease = 200ms, .give_up_after = 100ms}));
    for (int i = 0; i < 3; ++i) {
        CHECK_THROWS_WITH_AS(limit.submit([] {}).get(), Contains("Connection refused"),
                             redis::unreachable);
    }
    CHECK_THROWS_AS((void)limit.acquire(), redis::unreachable);
    CHECK(eventually([&] { return outages == 1; }));

    server.start();
    CHECK(eventually([&] {
        try {
            return limit.submit([] { return true; }).get();
        } catch (const redis::unreachable&) {
            return false;
        }
    }));
}

TEST_CASE_FIXTURE(fixture, "a server that is out of memory is an outage, not a refusal") {
    taskgate::gate limit = gate_on(open(1));
    ask({"CONFIG", "SET", "maxmemory", "1"});
    auto waiting = limit.submit([] { return 7; });
    REQUIRE(eventually([&] { return outages == 1; }));
    CHECK_FALSE(is_ready(waiting));
    ask({"CONFIG", "SET", "maxmemory", "0"});
    CHECK(waiting.get() == 7);
    CHECK(refusals == 0);
}

TEST_CASE_FIXTURE(fixture, "a refusal after the start settles waiting tasks at once") {
    taskgate::gate limit = gate_on(open(1));
    ask({"HSET", key("state"), "size", "5"});
    CHECK_THROWS_AS(limit.submit([] {}).get(), redis::size_mismatch);
    CHECK(eventually([&] { return refusals == 1; }));
}
