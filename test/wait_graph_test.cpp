// Waits across threads and gates: loans, running alone, and true cycles.

#include <array>
#include <optional>
#include <random>
#include <set>

#include <oneapi/tbb/task_arena.h>

#include <taskgate/this_task.hpp>

#include "busy_lender.hpp"
#include "engine/waits/progress_graph.hpp"
#include "support.hpp"
#include "wait_tree.hpp"

using namespace support;

namespace {

/// Spawns `body`, and waits only once another thread has started it.
void wait_for_on_another_thread(const taskgate::gate_view& where, const job& body) {
    latch started;
    auto child = where.spawn([&] { started.count_down(), body(); });
    started.wait();
    child.get();
}

std::string message_of(const job& action) {
    try {
        action();
    } catch (const taskgate::deadlock& cycle) {
        return cycle.what();
    }
    return "";
}

void wait_until_blocked(const gate& limit, int tasks) {
    wait_until([&] {
        const auto holders = limit.snapshot().holders;
        const auto waits = [](const auto& each) { return !each.waits_for.empty(); };
        return std::ranges::count_if(holders, waits) == tasks;
    });
}

bool contains(const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
}

}  // namespace

TEST_CASE("random trees of waits never hang, exceed no limit, and deadlock only in a cycle") {
    unsigned safe = 0;
    unsigned deadlocked = 0;
    for (unsigned seed = 1; seed <= tenth_if_emulated(1500); ++seed) {
        static std::atomic<unsigned> playing;
        playing = seed;
        std::mt19937 random{seed};
        wait_tree::forest trees{
            {.gates = 1 + seed % 3,
             .roots = 3,
             .depth = 1 + seed % 4,
             .children = 3,
             .uses_std_future = gate_sees_all_std_waits},
            [&](unsigned choices) { return static_cast<unsigned>(random() % choices); },
            [](bool holds, const char* promise) {
                if (!holds) FAIL_CHECK("seed ", playing.load(), ": ", std::string{promise});
            }};
        safe += trees.may_deadlock() ? 0U : 1U;
        deadlocked += trees.play() ? 1U : 0U;
    }
    CHECK(safe > tenth_if_emulated(500));
    CHECK(deadlocked > tenth_if_emulated(20));
}

TEST_CASE("a wait through a second gate and back finishes, on the first gate's thread") {
    const gate compute{either_way({.concurrency = 1})};
    const gate io{1};
    const auto back = [&] { return compute.spawn(std::this_thread::get_id).get(); };
    compute.spawn([&] { CHECK(io.spawn(back).get() == std::this_thread::get_id()); }).get();
}

TEST_CASE("every kind of wait lends through a second gate") {
    const gate compute{1};
    gate io{{.concurrency = 1, .max_pending = 1}};
    const job back = [&] { compute.for_each(numbers(3), twice); };
    const std::vector<job> ways{
        [&] { io.for_each(numbers(3), [&](int /*item*/) { back(); }); },
        [&] { taskgate::group{io}.post(back); },
        [&] { io.post(back), io.wait_idle(); },
        [&] { gate{1}.post(back); },
        [&] { io.post(back), io.post(back), io.post(back), io.post(back), io.wait_idle(); },
        [&] { *io.stream(numbers(1), [&](int item) { return back(), item; }).begin(); },
    };
    for (const job& wait : ways) CHECK(outcome(compute.spawn(wait)) == "ok");
    CHECK(io.stats().failed == 0);
}

TEST_CASE("a producer that a task of the full gate waits for counts as that gate's own") {
    std::atomic<int> ran = 0;
    gate compute{{.concurrency = 1, .max_pending = 1}};
    const gate io{1};
    const job produce = [&] {
        for (int i = 0; i < 5; ++i) compute.post(counting(ran));
    };
    compute
        .spawn([&] {
            io.spawn(produce).get();
            CHECK(ran == 0);
        })
        .get();
    compute.wait_idle();
    CHECK(ran == 5);
}

TEST_CASE("a grandchild borrows its ancestors' keys and weight, whichever threads they are on") {
    const gate limit{{.concurrency = 8, .capacity = 10, .per_key = 1}};
    const blocker unrelated{limit.with({.weight = 2})};
    const job leaf = [&] {
        limit.with({.key = "a"}).spawn(nothing).get();
        limit.with({.key = "b"}).spawn(nothing).get();
        limit.with({.weight = 8}).spawn(nothing).get();
    };
    const job middle = [&] { wait_for_on_another_thread(limit.with({}), leaf); };
    const job top = [&] {
        wait_for_on_another_thread(limit.with({.weight = 3, .key = "b"}), middle);
    };
    for (int round = 0; round < 20; ++round) {
        REQUIRE(outcome(limit.with({.weight = 4, .key = "a"}).spawn(top)) == "ok");
    }
}

TEST_CASE("a task on another thread gives its slot to a permit, and borrows its waiter's") {
    gate limit{2};
    const job take = [&] { CHECK(limit.acquire()); };
    for (int round = 0; round < 20; ++round) {
        REQUIRE(outcome(limit.spawn([&] { wait_for_on_another_thread(limit.with({}), take); })) ==
                "ok");
    }
    check_all_slots_work(limit, 2);
}

TEST_CASE("work that lacks a rate and a remote key is not starved by a backlog") {
    std::atomic<bool> is_done = false;
    gate limit{{.concurrency = 4, .per_key = 1, .rate = {.starts = 1, .per = 1ms}}};
    job again;
    again = [&] {
        if (!is_done) limit.post(again);
    };
    const job middle = [&] {
        limit.post(again), limit.post(again);
        limit.with({.key = "a"}).spawn(nothing).get();
    };
    const job top = [&] { wait_for_on_another_thread(limit.with({}), middle); };
    CHECK(outcome(limit.with({.key = "a"}).spawn(top)) == "ok");
    is_done = true;
    limit.wait_idle();
}

TEST_CASE("files as large as the capacity run alone inside folders") {
    const gate limit{{.concurrency = 8, .capacity = 1000}};
    const std::vector<int> sizes{10, 20, 1000, 30, 5000};
    gauge small;
    gauge large;
    latch all_folders{3};
    const auto read = [&](int size) {
        (size >= 1000 ? large : small).add(1);
        std::this_thread::yield();
        if (size >= 1000) CHECK(small.level() + large.level() == 1);
        (size >= 1000 ? large : small).add(-1);
    };
    limit.for_each(numbers(3), [&](int /*folder*/) {
        all_folders.arrive_and_wait();
        limit.for_each(sizes, read, {.weight_of = [](const int& size) { return size; }});
    });
    CHECK(limit.stats().succeeded == 18);
}

TEST_CASE("heavy work runs alone once only its waiters hold weight, whatever else still runs") {
    gate limit{{.concurrency = 8, .capacity = 10}};
    const blocker weightless{limit.with({.weight = 0})};
    blocker light{limit};
    latch both{2};
    const job waiter = [&] {
        both.count_down(), both.wait();
        limit.with({.weight = 8}).spawn(nothing).get();
    };
    auto first = limit.with({.weight = 4}).spawn(waiter);
    auto second = limit.with({.weight = 4}).spawn(waiter);
    wait_until_blocked(limit, 2);
    light.release();
    CHECK(outcome_of([&] { first.get(), second.get(); }) == "ok");
}

TEST_CASE("heavy work for another gate runs alone once a task that goes on has shed its weight") {
    const gate weighted{{.concurrency = 4, .capacity = 10}};
    const gate other{1};
    latch may_shed;
    latch has_run;
    weighted.post([&] { may_shed.wait(), taskgate::this_task::set_weight(0), has_run.wait(); });
    latch both{2};
    auto holder = weighted.spawn([&] { both.arrive_and_wait(), other.spawn(nothing).get(); });
    auto waiter = other.spawn([&] {
        both.arrive_and_wait();
        weighted.with({.weight = 10}).spawn([&] { has_run.count_down(); }).get();
    });
    wait_until_blocked(weighted, 1), wait_until_blocked(other, 1);
    may_shed.count_down();
    CHECK(outcome(holder) + outcome(waiter) == "okok");
    weighted.wait_idle();
}

TEST_CASE("a group's member that waits out a backoff on its waiter's thread is no deadlock") {
    gate limit{1};
    int attempts = 0;
    const job flaky = [&] {
        if (++attempts == 1) throw std::runtime_error{"once"};
    };
    const auto patient =
        limit.with({.retry = {.attempts = 2, .backoff = std::chrono::milliseconds{5}}});
    auto outer = limit.spawn([&] {
        taskgate::group members{limit};
        members.post([&] { patient.spawn(flaky).get(); });
        members.wait();
    });
    CHECK(outcome_of([&] { outer.get(); }) == "ok");
    CHECK(attempts == 2);
}

TEST_CASE("a waiter passes over any number of members whose key is busy") {
    const gate limit{{.concurrency = 2, .per_key = 1}};
    blocker holder{limit.with({.key = "busy"})};
    journal order;
    std::string expected;
    limit
        .spawn([&] {
            taskgate::group members{limit};
            for (int i = 0; i < 2000; ++i) {
                members.with({.key = "busy"}).post(order.writer(std::to_string(i)));
                expected += (i > 0 ? " " : "") + std::to_string(i);
            }
            members.with({.key = "free"}).post([&] { holder.release(); });
            members.wait();
        })
        .get();
    CHECK(order.text() == expected);
}

TEST_CASE("a waiter that is busy with one member lends its key to another, which a worker runs") {
    gate limit{{.concurrency = 2, .per_key = 1}};
    const job with_grandchild = [&] { limit.with({.key = "a"}).spawn(nothing).get(); };
    CHECK(outcome_behind_a_busy_lender(limit, with_grandchild) == "ok");
    CHECK(outcome(limit.with({.key = "a"}).spawn(nothing)) == "ok");
    check_all_slots_work(limit, 2);
}

TEST_CASE("a waiter that is busy in on_error lends the last slot, and a worker comes for it") {
    const gate other{1};
    latch both{2};
    gate limit{1};
    const auto report = [&](const std::exception_ptr& /*error*/) {
        both.arrive_and_wait(), other.spawn(nothing).get();
    };
    gate child{{.parent = &limit, .on_error = report}};
    taskgate::future<void> second;
    auto borrower = other.spawn([&] { both.arrive_and_wait(), second.get(); });
    auto lender = limit.spawn([&] {
        child.post(failing("first"));
        second = child.spawn(nothing);
        child.wait_idle();
    });
    CHECK(outcome(lender) == "ok");
    CHECK(outcome(borrower) == "ok");
    check_all_slots_work(limit, 1);
}

TEST_CASE("work that borrows from a busy waiter still waits for its rate") {
    gate limit{{.concurrency = 2, .per_key = 1, .per_key_rate = {.starts = 1, .per = 20ms}}};
    const auto began = steady_clock::now();
    const job body = [&] { CHECK(steady_clock::now() - began >= 20ms); };
    gate child{{.parent = &limit}};
    SUBCASE("in a group") { CHECK(outcome_behind_a_busy_lender(limit, body) == "ok"); }
    SUBCASE("in a child gate") { CHECK(outcome_behind_a_busy_lender(limit, body, &child) == "ok"); }
}

TEST_CASE("work that borrows from a busy waiter may have to wait for a slot or a thread") {
    taskgate::gate_options options{.per_key = 1};
    SUBCASE("a slot") { options.concurrency = 2; }
    SUBCASE("a thread") { options.max_threads = 2; }
    gate limit{options};
    blocker unrelated{limit};
    auto played = elsewhere([&] { CHECK(outcome_behind_a_busy_lender(limit, nothing) == "ok"); });
    wait_until([&] { return is_ready(played) || limit.stats().pending == 1; });
    CHECK(stays_unready(played));
    unrelated.release();
    played.get();
}

TEST_CASE("a busy waiter cannot lend the slot that its first member has") {
    gate limit{{.concurrency = 1, .per_key = 1}};
    CHECK(outcome_behind_a_busy_lender(limit, nothing) == "deadlock");
}

TEST_CASE("a task that waits for a dropped one lends to what its captures' destructors wait for") {
    const gate limit{1};
    const gate other{1};
    const blocker full{other};
    const gate* home = &limit;
    bool expires = false;
    SUBCASE("cancelled") {}
    SUBCASE("expired") { expires = true; }
    SUBCASE("cancelled in another gate") { home = &other; }

    latch started;
    latch dropping{2};
    taskgate::future<void> dropped;
    auto waiter = limit.spawn([&] { started.count_down(), dropping.wait(), dropped.get(); });
    started.wait();
    const job clean_up = [&] {
        dropping.count_down();
        CHECK(outcome(limit.spawn(nothing)) == "ok");
    };
    std::stop_source stop;
    taskgate::task_options options{.stop = stop.get_token()};
    if (expires) options.start_within = 1ms;
    dropped = home->with(options).spawn(owning(on_destruction(clean_up)));
    dropping.count_down();
    if (!expires) stop.request_stop();
    CHECK(outcome(waiter) == (expires ? "expired" : "cancelled"));
}

TEST_CASE("a task of another gate does not wait behind the destructors of tasks dropped earlier") {
    const gate limit{1};
    gate other{1};
    const blocker full{other};
    other.post(owning(on_destruction([&] { CHECK(outcome(limit.spawn(nothing)) == "ok"); })));
    auto second = other.spawn(never);
    auto waiter = limit.spawn([&] { second.get(); });
    wait_until_blocked(limit, 1);
    other.clear_queue();
    CHECK(outcome(waiter) == "cancelled");
}

TEST_CASE("a wait for a child gate does not wait behind the destructors of its parent's tasks") {
    gate limit{1};
    gate child{{.parent = &limit}};
    child.pause();
    latch started;
    latch submitted;
    auto waiter = limit.spawn([&] { started.count_down(), submitted.wait(), child.wait_idle(); });
    started.wait();
    limit.post(owning(on_destruction([&] { CHECK(outcome(limit.spawn(nothing)) == "ok"); })));
    child.post(never);
    submitted.count_down();
    wait_until_blocked(limit, 1);
    limit.clear_queue();
    CHECK(outcome(waiter) == "ok");
}

TEST_CASE("a capture's destructor that waits for its own dropped task gets deadlock") {
    const gate limit{1};
    const blocker full{limit};
    taskgate::future<void> dropped;
    std::string own_wait;
    dropped = limit.spawn(
        owning(on_destruction([&] { own_wait = outcome_of([&] { dropped.wait(); }); })));
    dropped.cancel();
    CHECK(own_wait == "deadlock");
    CHECK(outcome(dropped) == "cancelled");
}

TEST_CASE("a long chain of waiters ends once its key is free") {
    constexpr int length = 300;
    latch started{length};
    std::vector<taskgate::future<void>> chain(length + 1);
    gate limit{{.concurrency = length + 2, .per_key = 1}};
    limit.pause();
    limit.with({.key = "db"}).post([&] { started.wait(); });
    chain[0] = limit.spawn([&] { limit.with({.key = "db"}).spawn(nothing).get(); });
    for (std::size_t i = 1; i < chain.size(); ++i) {
        chain[i] = limit.spawn([&, i] { started.count_down(), chain[i - 1].wait(); });
    }
    limit.resume();
    limit.wait_idle();
    CHECK(limit.stats().succeeded == length + 3);
}

TEST_CASE("a cycle across gates ends with a deadlock that names them and the key, as text") {
    const gate compute{{.concurrency = 1, .name = "compute"}};
    const gate io{{.per_key = 1, .name = "i\033o"}};
    latch both{2};
    const auto side = [&](const taskgate::gate_view& other) {
        both.arrive_and_wait();
        return message_of([&] { other.spawn(nothing).get(); });
    };
    auto left = compute.spawn(side, io.with({.key = "disk"}));
    auto right = io.with({.key = "disk"}).spawn(side, compute.with({}));
    const std::array said{left.get(), right.get()};
    CHECK(said[0].empty() != said[1].empty());
    for (const char* part : {"gate \"compute\"", "gate \"i\\x1bo\"", "key \"disk\""}) {
        CHECK(contains(said[0] + said[1], part));
    }
}

TEST_CASE("one of two running tasks that wait for each other gets deadlock") {
    gate limit{2};
    latch both{2};
    std::array<taskgate::future<void>, 2> pair;
    limit.pause();
    for (const std::size_t i : {0U, 1U}) {
        pair.at(i) = limit.spawn([&, i] { both.arrive_and_wait(), pair.at(1 - i).wait(); });
    }
    limit.resume();
    limit.wait_idle();
    CHECK(limit.stats().failed == 1);
}

TEST_CASE("producers that fill each other's gates go on, as each gate's own tasks would") {
    std::atomic<int> ran = 0;
    std::array<gate, 2> gates{gate{{.concurrency = 1, .max_pending = 1}},
                              gate{{.concurrency = 1, .max_pending = 1}}};
    latch both{2};
    const auto flood = [&](const gate* other) {
        both.arrive_and_wait();
        for (int i = 0; i < 3; ++i) other->post(counting(ran));
    };
    auto left = gates[0].spawn(flood, &gates[1]);
    auto right = gates[1].spawn(flood, gates.data());
    CHECK(outcome(left) + outcome(right) == "okok");
    for (const gate& each : gates) each.wait_idle();
    CHECK(ran == 6);
}

TEST_CASE("work that a task waits for cannot wait for its gate to be idle, but may destroy it") {
    std::optional<gate> compute{std::in_place, 2};
    const gate io{1};
    const auto through_io = [&](const job& action) { return outcome(io.spawn(action)); };
    CHECK(compute->spawn(through_io, [&] { compute->wait_idle(); }).get() == "deadlock");

    latch submitted;
    auto last = compute->spawn(through_io, [&] { submitted.wait(), compute.reset(); });
    submitted.count_down();
    CHECK(last.get() == "ok");
}

TEST_CASE("a cycle through a gate's threads ends with deadlock") {
    tbb::task_arena one_worker{2};  // its other slot is reserved
    taskgate::gate_options first{.max_threads = 1};
    SUBCASE("the library's") {}
    SUBCASE("an arena's") { first = {.concurrency = 4, .arena = &one_worker}; }
    const std::array<gate, 2> gates{gate{first}, gate{{.max_threads = 1}}};
    latch both{2};
    const auto side = [&](const gate* other) {
        both.arrive_and_wait(), other->spawn(nothing).get();
    };
    auto left = gates[0].spawn(side, &gates[1]);
    auto right = gates[1].spawn(side, gates.data());
    CHECK(std::set{outcome(left), outcome(right)} == std::set<std::string>{"deadlock", "ok"});
}

TEST_CASE("an awaited permit overtakes tasks that a cycle keeps from the gate's only thread") {
    const gate one_thread{{.concurrency = 4, .max_threads = 1}};
    const gate other{1};
    latch both{2};
    auto waiter = one_thread.spawn([&] {
        for (int i = 0; i < 4; ++i) one_thread.post(nothing);
        both.arrive_and_wait();
        other.spawn(nothing).get();
    });
    auto asker = other.spawn([&] {
        both.arrive_and_wait();
        CHECK(one_thread.acquire());
    });
    CHECK(outcome(waiter) + outcome(asker) == "okok");
}

TEST_CASE("a cycle is not broken at a group's destructor while another wait can give way") {
    const gate outer{1};
    const gate inner{1};
    const job in_a_cycle = [&] {
        std::atomic<bool> has_ended = false;
        {
            latch started;
            taskgate::group members{inner};
            members.post([&] {
                started.count_down();
                CHECK(outcome_of([&] { static_cast<void>(outer.acquire()); }) == "deadlock");
                has_ended = true;
            });
            started.wait();
        }
        CHECK(has_ended);
    };
    // Either way its waiter runs it, and stays in the graph with a wait of its own.
    SUBCASE("in an item of a range") {
        outer.spawn([&] { outer.for_each(numbers(1), [&](int /*item*/) { in_a_cycle(); }); }).get();
    }
    SUBCASE("in a task of a child gate") {
        const auto through_a_child = [&] {
            const gate child{{.parent = &outer}};
            child.post(in_a_cycle);
            child.wait_idle();
        };
        outer.spawn(through_a_child).get();
    }
}

TEST_CASE("awaited work overtakes a heavy task that a cycle would keep waiting for ever") {
    const gate weighted{{.capacity = 2}};
    const gate other{1};
    latch both{2};
    auto holder = weighted.spawn([&] { both.arrive_and_wait(), other.spawn(nothing).get(); });
    auto waiter = other.spawn([&] {
        both.arrive_and_wait();
        weighted.with({.weight = 2}).post(nothing);
        weighted.spawn(nothing).get();
    });
    CHECK(outcome(holder) == "ok");
    CHECK(outcome(waiter) == "ok");
}

TEST_CASE("a lower limit is no deadlock while a permit may come back, and then is one") {
    gate limit{3};
    std::optional<taskgate::permit> held = limit.acquire();
    const taskgate::permit kept = limit.acquire();
    auto waiter = limit.spawn([&] { static_cast<void>(limit.acquire()); });
    wait_until([&] { return limit.stats().active == 3 && limit.pending_count() == 1; });
    limit.set_concurrency(1);
    held.reset();
    CHECK(stays_unready(waiter));
    limit.set_concurrency(3);
    CHECK(outcome(waiter) == "ok");

    gate single{2};
    std::optional<taskgate::permit> other = single.acquire();
    auto stuck = single.spawn([&] { static_cast<void>(single.acquire()); });
    wait_until([&] { return single.stats().active == 2 && single.pending_count() == 1; });
    single.set_concurrency(1);
    other.reset();
    CHECK(outcome(stuck) == "deadlock");
}

TEST_CASE("a wait that gets stuck is found although an unrelated task runs on") {
    const gate all{8};
    const gate sibling{{.parent = &all}};
    gate limit{{.concurrency = 2, .parent = &all}};
    const blocker unrelated{sibling};
    blocker last_hope{limit};
    auto stuck = limit.spawn([&] {
        limit.set_concurrency(1);
        static_cast<void>(limit.acquire());
    });
    wait_until_blocked(limit, 1);
    last_hope.release();
    CHECK(outcome(stuck) == "deadlock");
}

TEST_CASE("producers that fill each other's gates go on, though one is a capture's destructor") {
    std::atomic<int> ran = 0;
    latch both{2};
    const gate left{{.concurrency = 1, .max_pending = 1}};
    const gate right{{.concurrency = 1, .max_pending = 1}};
    auto first = left.spawn([&] {
        left.post(counting(ran));
        both.arrive_and_wait();
        right.post(counting(ran));
    });
    auto second = right.spawn([&] {
        right.post(counting(ran));
        both.arrive_and_wait();
        right.spawn(owning(on_destruction([&] { left.post(counting(ran)); }))).cancel();
    });
    CHECK(outcome(first) + outcome(second) == "okok");
    left.wait_idle(), right.wait_idle();
    CHECK(ran == 4);
}

TEST_CASE("a capture's destructor does not wait for the place of a task that is dropped after it") {
    std::atomic<int> ran = 0;
    gate all{1};
    const gate first{{.parent = &all}};
    const gate bounded{{.max_pending = 1, .parent = &all}};
    all.pause();
    first.post(owning(on_destruction([&] { bounded.post(counting(ran)); })));
    bounded.post(never);
    CHECK(all.clear_queue() == 2);
    all.resume();
    all.wait_idle();
    CHECK(ran == 1);
}

TEST_CASE("a destructor that waits does not lift the bound of a gate that has dropped nothing") {
    const gate all{4};
    const gate slow{1};
    const gate source{1};
    gate cleared{{.parent = &all}};
    const gate bounded{{.concurrency = 1, .max_pending = 1, .parent = &all}};
    blocker slow_is_busy{slow};
    blocker bounded_is_busy{bounded};
    cleared.pause();
    cleared.post(owning(on_destruction([&] { slow.spawn(nothing).get(); })));
    cleared.post(never);
    [[maybe_unused]] const auto clearing = elsewhere([&] { cleared.clear_queue(); });
    wait_until([&] { return slow.pending_count() == 1; });

    const auto producer = source.spawn([&] { bounded.post(nothing), bounded.post(nothing); });
    CHECK(stays_unready(producer));
    slow_is_busy.release(), bounded_is_busy.release();
    producer.wait();
}

TEST_CASE("a timed request for a permit ends though a destructor ahead of it waits for its slot") {
    journal errors;
    const gate limit{{.concurrency = 1, .on_error = errors.on_error()}};
    auto asker = limit.spawn([&] {
        const job flush = [&] { limit.spawn(nothing).get(); };
        for (int i = 0; i < 8; ++i) {
            limit.with({.start_within = 0s}).post(owning(on_destruction(flush)));
        }
        return limit.try_acquire_for(1ms).has_value();
    });
    CHECK_FALSE(asker.get());
    limit.wait_idle();
}

TEST_CASE("the progress graph finds what is stuck, and a cycle of it") {
    using graph = taskgate::detail::progress_graph;
    graph all;
    const graph::node free = all.add(graph::needs::all);
    const graph::node left = all.add(graph::needs::all);
    const graph::node right = all.add(graph::needs::any);
    const graph::node needs_both = all.add(graph::needs::all);
    const graph::node needs_either = all.add(graph::needs::any);
    all.add_dependency(left, right);
    all.add_dependency(right, left);
    for (const graph::node each : {needs_both, needs_either}) {
        all.add_dependency(each, left);
        all.add_dependency(each, free);
    }
    all.solve();
    CHECK_FALSE(all.is_stuck(needs_either));
    REQUIRE(all.is_stuck(needs_both));
    CHECK(all.cycle_from(needs_both) == std::vector{left, right});
    CHECK(all.knot_from(needs_both) == std::vector{left, right});
    all.set_moving(right);
    CHECK_FALSE(all.is_stuck(needs_both));
}
