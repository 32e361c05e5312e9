// A shared limit on a server that works.

#include <algorithm>
#include <array>
#include <latch>
#include <stdexcept>

#include "../system.hpp"
#include "fixture.hpp"
#include "scenes.hpp"

using doctest::Contains;

TEST_CASE_FIXTURE(fixture, "processes together reach the limit and never pass it") {
    const auto limit = open(3);
    auto busy = workers("churn", 4);
    CHECK(all_advance(4, 60));
    CHECK(eventually([&] { return seen->tasks.peak >= 3; }));
    finish(busy);
    CHECK(seen->tasks.peak == 3);
    CHECK(used() == 0);
}

TEST_CASE_FIXTURE(fixture, "an idle shared limit uses no CPU") {
    const auto limit = open(1);
    CHECK(eventually([] { return support::process_stays_quiet(200ms); }));
}

TEST_CASE_FIXTURE(scenes, "at a limit of 1 every task has a larger token than the one before") {
    const auto limit = open(1);
    auto busy = workers("churn", 3);
    CHECK(all_advance(3, 60));
    finish_and_check_turns(busy);
}

TEST_CASE_FIXTURE(scenes, "waiting processes are served in the order they came") {
    check_waiters_keep_their_order([this](int number) { return worker("once", number); });
}

TEST_CASE_FIXTURE(fixture, "a gate's later task does not pass another process's earlier one") {
    taskgate::gate first = gate_on(open(1));
    taskgate::gate second = gate_on(join());
    taskgate::gate third = gate_on(join());
    taskgate::permit slot = first.acquire();
    auto early = second.submit(redis::fencing_token);
    REQUIRE(comes_to(1, 1));
    auto between = third.submit(redis::fencing_token);
    REQUIRE(comes_to(1, 2));
    auto late = second.submit(redis::fencing_token);
    slot.release();

    const auto middle = between.get();
    CHECK(early.get() < middle);
    CHECK(middle < late.get());
}

TEST_CASE_FIXTURE(fixture, "busy processes do not starve an occasional one") {
    taskgate::gate limit = gate_on(open(2));
    auto busy = workers("churn", 2);
    REQUIRE(all_advance(2, 50));
    for (int i = 0; i < 10; ++i) CHECK(limit.try_acquire_for(30s).has_value());
    finish(busy);
}

TEST_CASE_FIXTURE(fixture, "a backlog costs far less than one script call a task") {
    int own_limit = 8;
    SUBCASE("when the shared limit binds") {}
    SUBCASE("when the gate's own does too") { own_limit = 1; }
    taskgate::gate limit = gate_on(open(1), own_limit);
    limit.pause();
    std::vector<std::uint64_t> tokens;
    for (int i = 0; i < 3000; ++i) limit.post([&] { tokens.push_back(redis::fencing_token()); });
    limit.resume();
    limit.wait_idle();
    CHECK(script_calls() < 1000);
    CHECK(tokens.size() == 3000);
    CHECK(std::ranges::adjacent_find(tokens, std::greater_equal{}) == tokens.end());
}

TEST_CASE_FIXTURE(fixture, "a waiter is told of its slot and need not ask for it") {
    taskgate::gate one = gate_on(open(1));
    taskgate::gate other = gate_on(join());
    constexpr int hand_overs = 40;
    const long before = script_calls();
    auto slot = one.acquire();
    for (int i = 0; i < hand_overs; ++i) {
        auto next =
            std::async(std::launch::async, [&] { return (i % 2 == 0 ? other : one).acquire(); });
        REQUIRE(comes_to(1, 1));
        slot.release();
        slot = next.get();
    }
    // One call to queue and one to release. Asking would make it three.
    CHECK(script_calls() - before < hand_overs * 5 / 2);
}

TEST_CASE_FIXTURE(fixture, "a lease is renewed for as long as its task runs") {
    taskgate::gate holder = gate_on(open(1, short_lease));
    taskgate::gate other = gate_on(join());
    const running_task task{holder};
    CHECK_FALSE(other.try_acquire_for(lease * 3 / 2).has_value());
    CHECK_FALSE(task.asked_to_stop());
}

TEST_CASE_FIXTURE(fixture, "a gate holds no slot that it cannot use") {
    const auto shared = open(4);

    SUBCASE("beyond its own concurrency") {
        taskgate::gate limit = gate_on(shared, 1);
        const running_task task{limit};
        limit.post([] {});
        CHECK(comes_to(1, 0));
    }
    SUBCASE("for a task whose key is busy") {
        taskgate::gate limit{{.per_key = 1, .shared = shared}};
        const auto slot = limit.with({.key = "a"}).acquire();
        auto blocked = limit.with({.key = "a"}).spawn([] {});
        limit.with({.key = "b"}).submit([] {}).get();
        CHECK(comes_to(1, 0));
        blocked.cancel();
    }
    SUBCASE("for a task that waits for capacity") {
        taskgate::gate limit{{.capacity = 10, .shared = shared}};
        const auto slot = limit.with({.weight = 8}).acquire();
        auto blocked = limit.with({.weight = 8}).spawn([] {});
        CHECK(comes_to(1, 0));
        blocked.cancel();
    }
    SUBCASE("for a task that waits for the rate") {
        taskgate::gate limit{{.rate = {.starts = 1, .per = 1h}, .shared = shared}};
        auto first = limit.submit([] {});
        auto blocked = limit.spawn([] {});
        first.get();
        CHECK(comes_to(0, 0));
        blocked.cancel();
    }
    SUBCASE("while it is paused") {
        taskgate::gate holder = gate_on(shared);
        taskgate::gate limit = gate_on(shared);
        std::array slots{holder.acquire(), holder.acquire(), holder.acquire(), holder.acquire()};
        limit.post([] {});
        REQUIRE(comes_to(4, 1));
        limit.pause();
        CHECK(comes_to(4, 0));
        slots = {};
    }
    CHECK(comes_to(0, 0));
}

TEST_CASE_FIXTURE(fixture, "a task that is cancelled or expires gives up its place") {
    taskgate::gate holder = gate_on(open(1));
    taskgate::gate limit = gate_on(join());
    const auto slot = holder.acquire();

    auto waiting = limit.spawn([] {});
    REQUIRE(comes_to(1, 1));
    waiting.cancel();
    CHECK_THROWS_AS(waiting.get(), taskgate::cancelled);
    CHECK(comes_to(1, 0));

    CHECK_THROWS_AS(limit.with({.start_within = 20ms}).submit([] {}).get(), taskgate::expired);
    CHECK(comes_to(1, 0));
}

TEST_CASE_FIXTURE(fixture, "tasks that wait for each other meet under a large limit") {
    constexpr int count = 300;  // more than one claim asks for
    taskgate::gate limit = gate_on(open(count), taskgate::unlimited);
    std::latch meeting{count};
    for (int i = 0; i < count; ++i) limit.post([&] { meeting.arrive_and_wait(); });
    limit.wait_idle();
    CHECK(limit.stats().succeeded == count);
}

TEST_CASE_FIXTURE(fixture, "awaited work borrows the waiter's slot and token") {
    taskgate::gate limit = gate_on(open(1));
    const auto same_token = [&] {
        return limit.spawn(redis::fencing_token).get() == redis::fencing_token();
    };
    CHECK(limit.submit(same_token).get());
}

TEST_CASE_FIXTURE(fixture, "a permit keeps its slot after its gate has gone") {
    const auto shared = open(1);
    taskgate::permit slot = gate_on(join()).acquire();
    CHECK(used() == 1);
    slot.release();
    CHECK(comes_to(0, 0));
}

TEST_CASE_FIXTURE(fixture, "try_acquire does not wait for the server, and try_acquire_for does") {
    taskgate::gate limit = gate_on(open(1));
    CHECK_FALSE(limit.try_acquire().has_value());
    CHECK(limit.try_acquire_for(30s).has_value());
}

TEST_CASE_FIXTURE(fixture, "gates that share one limit object share its slots and connections") {
    const auto shared = open(2);
    const auto use_short_lived_gates = [&] {
        for (int i = 0; i < 30; ++i) {
            gate_on(shared).for_each(std::vector(3, 100us), [&](auto time) {
                seen->tasks.enter();
                std::this_thread::sleep_for(time);
                seen->tasks.leave();
            });
        }
    };
    {
        const std::array threads{std::jthread{use_short_lived_gates},
                                 std::jthread{use_short_lived_gates},
                                 std::jthread{use_short_lived_gates}};
    }
    CHECK(seen->tasks.finished == 270);
    CHECK(seen->tasks.peak <= 2);
    CHECK(comes_to(0, 0));
    CHECK(ask({"PUBSUB", "CHANNELS"})->elements == 1);
}

TEST_CASE_FIXTURE(fixture, "a static gate finishes its tasks at exit and returns its slots") {
    const auto limit = open(2);
    CHECK(worker("leave_to_exit").join());
    CHECK(seen->tasks.finished == 10);
    CHECK(comes_to(0, 0));
}

// ThreadSanitizer cannot start threads in the fork of a process that has some.
#ifndef TASKGATE_TEST_THREAD_SANITIZED
TEST_CASE_FIXTURE(fixture, "a forked child leaves its parent's slot alone and queues for its own") {
    const auto limit = open(1);
    auto parent = workers("fork", 1);
    CHECK(comes_to(1, 1));
    finish(parent);
    CHECK(seen->tasks.finished == 2);
    CHECK(seen->tasks.peak == 1);
}
#endif

TEST_CASE_FIXTURE(fixture, "growing a limit starts waiters, and shrinking lets tasks finish") {
    taskgate::gate holder = gate_on(open(1));
    taskgate::gate other = gate_on(join());
    running_task first{holder};
    auto waiting = other.submit([] {});
    REQUIRE(comes_to(1, 1));
    redis::resize(server.url(), name, 2);
    waiting.get();

    running_task second{holder};
    redis::resize(server.url(), name, 1);
    waiting = other.submit([] {});
    REQUIRE(comes_to(2, 1));
    CHECK_FALSE(first.asked_to_stop());
    first.end();
    CHECK(comes_to(1, 1));
    CHECK_FALSE(is_ready(waiting));
    second.end();
    waiting.get();
}

TEST_CASE_FIXTURE(fixture, "a limit that is not in use cannot be resized") {
    CHECK_THROWS_WITH_AS(redis::resize(server.url(), name, 2), Contains("no limit \"payments\""),
                         redis::refused);
    CHECK(ask({"DBSIZE"})->integer == 0);
}

TEST_CASE_FIXTURE(fixture, "a process that disagrees about the size is told both sizes") {
    const auto limit = open(3);
    size = 4;
    try {
        (void)join();
        FAIL("the size was accepted");
    } catch (const redis::size_mismatch& mismatch) {
        CHECK(mismatch.size() == 3);
        CHECK(has(mismatch.what(), "with size 3, but this process asks for 4"));
    }
}

TEST_CASE_FIXTURE(fixture, "keys of an unknown version are refused and left as they are") {
    SUBCASE("a later version") { ask({"HSET", key("state"), "version", "2"}); }
    SUBCASE("no version") { ask({"HSET", key("state"), "colour", "red"}); }
    CHECK_THROWS_WITH_AS((void)join(), Contains("knows only version 1"), redis::refused);
    CHECK(ask({"HLEN", key("state")})->integer == 1);
    CHECK(ask({"PTTL", key("state")})->integer == -1);
}

TEST_CASE_FIXTURE(fixture, "any bytes name a limit of its own, whose keys share a hash slot") {
    using namespace std::string_literals;
    const local::server_port bus;
    const local::redis_server cluster{
        {"--cluster-enabled", "yes", "--cluster-port", std::to_string(bus.number())}};
    redis::detail::connection node{redis::detail::parse_url(cluster.url()).server, 30s};
    const auto hash_slot = [&](const char* suffix) {
        return node.call({"CLUSTER", "KEYSLOT", key(suffix)})->integer;
    };

    std::vector<taskgate::permit> slots;
    for (const auto& odd : {""s, "a"s, "a\0b"s, "}"s, "{x}"s, "a}:state"s, "%s\r\nPING\xff"s}) {
        name = odd;
        slots.push_back(gate_on(open(1)).acquire());
        CHECK(ask({"EXISTS", key("state"), key("leases")})->integer == 2);
        CHECK(hash_slot("leases") == hash_slot("state"));
        CHECK(hash_slot("queue") == hash_slot("state"));
        CHECK(hash_slot("rate") == hash_slot("state"));
    }
    const auto keys = ask({"KEYS", "*"});
    CHECK(keys->elements == 2 * slots.size());
}

TEST_CASE_FIXTURE(fixture, "a limit's keys last while it is open and expire afterwards") {
    {
        const auto limit = open(1, 200ms);
        CHECK(eventually([&] { return script_calls() >= 6; }));
        CHECK(eventually([&] { return ask({"PTTL", key("state")})->integer > 0; }));
        auto holder = worker("hold");
        auto waiter = worker("hold");
        REQUIRE(comes_to(1, 1));
    }
    CHECK(eventually([&] { return ask({"DBSIZE"})->integer == 0; }));
}

TEST_CASE_FIXTURE(fixture, "the URL's user, password and database are used") {
    // The rules that docs/redis-servers.md gives.
    ask({"ACL", "SETUSER", "an@app", "on", ">p:@/ %x", "~taskgate:*", "&taskgate:*", "+@scripting",
         "+@hash", "+@list", "+@sortedset", "+@pubsub", "+select", "+time", "+info", "+exists",
         "+del", "+pexpire", "+cluster|slots"});
    url = server.url("an%40app:p%3A%40%2F%20%25x@") + "/3";
    taskgate::gate limit =
        gate_on(redis::limit(url, name, {.concurrency = 1, .rate = {.starts = 5}, .lease = 200ms}));
    CHECK(limit.submit([] { return 7; }).get() == 7);
    CHECK(has(ask({"INFO", "keyspace"})->str, "db3:"));
    CHECK(ask({"DBSIZE"})->integer == 0);
}

TEST_CASE_FIXTURE(fixture, "a refusal says why and never quotes the password") {
    const auto refusal = [&](const std::string& tried) {
        return message_of<redis::refused>([&] { (void)redis::limit(tried, name, options()); });
    };
    CHECK(has(refusal(server.url() + "/99"), "DB index"));
    ask({"ACL", "SETUSER", "no_time", "on", ">hunter2", "~*", "&*", "+@all", "-time"});
    CHECK(has(refusal(server.url("no_time:hunter2@")), "refused a command"));

    ask({"CONFIG", "SET", "requirepass", "right"});
    CHECK(has(refusal(server.url()), "wants a password"));
    for (const char* login : {":hunter2@", "hunter2@", "nobody:hunter2@"}) {
        const std::string message = refusal(server.url(login));
        CHECK(has(message, "refused the user name or password"));
        CHECK_FALSE(has(message, "hunter2"));
    }
    CHECK_NOTHROW((void)redis::limit(server.url(":right@"), name, options()));
}

TEST_CASE("a Unix socket serves as well as a port") {
    const local::scratch_directory folder;
    const local::redis_server server{{"--unixsocket", folder / "a socket", "--requirepass", "pw"}};
    const std::string url = "unix://:pw@" + folder / "a%20socket?db=2";
    const taskgate::gate limit{
        {.shared = redis::limit(url, "x", {.concurrency = 1, .lease = 100ms})}};
    CHECK(limit.submit(redis::fencing_token).get() > 0);
    CHECK_NOTHROW(redis::resize(url, "x", 2));
}

TEST_CASE("a bad option is refused by name") {
    const local::port nobody;
    const auto refuses = [&](const char* field, const redis::limit_options& options) {
        CHECK_THROWS_WITH_AS((void)redis::limit(nobody.url(), "x", options), Contains(field),
                             std::invalid_argument);
    };
    refuses("concurrency or rate", {});
    refuses("concurrency", {.concurrency = 0});
    refuses("concurrency", {.concurrency = -1});
    refuses("rate.starts", {.rate = {.starts = 0}});
    refuses("rate.cost", {.rate = {.cost = -1}});
    refuses("rate.per", {.rate = {.starts = 1, .per = 0s}});
    refuses("rate.per", {.rate = {.starts = 1, .per = taskgate::duration{}}});
    refuses("TLS options", {.concurrency = 1, .tls = {.ca_file = "ca.pem"}});
    refuses("lease", {.concurrency = 1, .lease = 99ms});
    refuses("lease", {.concurrency = 1, .lease = std::chrono::hours::max()});
    refuses("give_up_after", {.concurrency = 1, .give_up_after = -1s});
    refuses("turn", {.concurrency = 1, .lease = 1s, .turn = 251ms});
    CHECK_THROWS_AS(redis::resize(nobody.url(), "x", 0), std::invalid_argument);
    CHECK_THROWS_AS(redis::resize(nobody.url(), "x", 1), redis::unreachable);
}

TEST_CASE("there is no fencing token without a shared limit") {
    CHECK_THROWS_AS((void)redis::fencing_token(), std::logic_error);
    taskgate::gate limit{1};
    CHECK_THROWS_AS(limit.submit(redis::fencing_token).get(), std::logic_error);
}
