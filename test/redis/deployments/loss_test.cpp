// A server that loses one key, as eviction does, and one that forbids INFO.

#include "../scenes.hpp"

TEST_CASE_FIXTURE(scenes, "busy processes keep the limit and all go on when a key is lost") {
    const auto limit = open(1, short_lease);
    auto busy = workers("churn", 3);
    for (const char* lost : {"queue", "leases", "state", "queue"}) {
        CAPTURE(lost);
        REQUIRE(all_advance(3, 20));
        REQUIRE(eventually([&] { return ask({"DEL", key(lost)})->integer == 1; }));
    }
    CHECK(all_advance(3, 20));
    finish_and_check_turns(busy);
}

TEST_CASE_FIXTURE(fixture, "waiters get their places back when the queue is lost") {
    taskgate::gate holder = gate_on(open(1));
    taskgate::permit slot = holder.acquire();
    auto waiters = workers("once", 2);
    REQUIRE(comes_to(1, 2));
    ask({"DEL", key("queue")});
    CHECK(comes_to(1, 2));
    slot.release();
    finish(waiters);
}

TEST_CASE_FIXTURE(scenes, "a dead holder's slot comes back when the leases are lost") {
    taskgate::gate limit = gate_on(open(1, short_lease));
    auto holder = worker("hold");
    REQUIRE(eventually([&] { return seen->tasks.running == 1; }));
    holder.kill();
    ask({"DEL", key("leases")});
    (void)join();
    check_leases_end_within_one_term();
    CHECK(limit.try_acquire_for(30s).has_value());
}

TEST_CASE_FIXTURE(fixture, "a newcomer that finds the state lost does not pass a holder") {
    std::this_thread::sleep_for(2 * short_lease);  // a younger server would grant nothing anyway
    taskgate::gate holder = gate_on(open(1, short_lease));
    running_task task{holder};
    ask({"DEL", key("state")});
    taskgate::gate newcomer = gate_on(join());
    auto next = newcomer.submit([] {});
    CHECK(next.wait_for(lease + 200ms) == std::future_status::timeout);
    CHECK_FALSE(task.asked_to_stop());
    task.end();
    next.get();
}

TEST_CASE_FIXTURE(fixture,
                  "a lost window holds starts off for a lease, and then the rate goes on") {
    rate = {.starts = 1, .per = 1h};
    taskgate::gate limit = gate_on(open(0, short_lease));
    limit.submit([] {}).get();
    REQUIRE(comes_to(0, 0));
    const auto lost = std::chrono::steady_clock::now();
    ask({"DEL", key("rate")});
    limit.submit([] {}).get();
    CHECK(std::chrono::steady_clock::now() - lost >= lease - 1ms);
    CHECK_FALSE(limit.try_acquire_for(100ms).has_value());
}

namespace {

struct without_info : scenes {
    local::redis_server strict{{"--rename-command", "INFO", ""}};

    without_info() {
        url = strict.url();
        lease = short_lease;
    }

    [[nodiscard]] std::string opens() const {
        return ::ask(strict, {"HGET", key("state"), "opens"})->str;
    }
};

}  // namespace

TEST_CASE_FIXTURE(without_info, "without INFO, a restarted server still waits out a holder") {
    auto first = join();
    gate_on(first).submit([] {}).get();
    check_restart_waits_out_a_holder(strict, std::move(first));
}

TEST_CASE_FIXTURE(without_info, "without INFO, a process that joins does not close the limit") {
    const auto first = join();
    const std::string before = opens();
    gate_on(join()).submit([] {}).get();
    gate_on(join()).submit([] {}).get();
    CHECK(opens() == before);
}

TEST_CASE_FIXTURE(fixture, "a user who may not call INFO, in a script or outside, shares a limit") {
    taskgate::gate holder = gate_on(open(1, short_lease));
    running_task task{holder};
    ask({"ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all", "-info", "-cluster"});
    url = server.url("app:pw@");
    taskgate::gate limit = gate_on(join());
    auto next = limit.submit(redis::fencing_token);
    CHECK(comes_to(1, 1));
    task.end();
    CHECK(next.get() > task.token());
}

TEST_CASE_FIXTURE(fixture, "a client notices lost writes behind a connection that stayed open") {
    taskgate::gate limit = gate_on(open(1));
    limit.submit([] {}).get();
    REQUIRE(comes_to(0, 0));
    // As when a proxy switches to a replica that lags.
    ask({"HINCRBY", key("state"), "block", "-1000"});
    auto next = limit.spawn([] {});
    CHECK(comes_to(0, 1));
    next.cancel();
}
