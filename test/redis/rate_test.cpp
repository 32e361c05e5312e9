// A fleet's rate. A window of an hour never ends by itself, so these tests move its records back.

#include <sstream>

#include "bare_link.hpp"
#include "fixture.hpp"

namespace {

struct rated : fixture {
    struct record {
        std::string field;
        long long time = 0;
        long long starts = 0;
        long long cost = 0;
    };

    [[nodiscard]] std::vector<record> records(std::string_view kind) const {
        std::vector<record> found;
        const auto all = ask({"HGETALL", key("rate")});
        for (std::size_t i = 0; i < all->elements; i += 2) {
            record each{all->element[i]->str};
            std::istringstream{all->element[i + 1]->str} >> each.time >> each.starts >> each.cost;
            if (each.field.starts_with(kind)) found.push_back(each);
        }
        return found;
    }

    /// Does the server come to count just this as spent, and nothing as reserved?
    [[nodiscard]] bool counts(long long starts, long long cost) const {
        return eventually([&] {
            record total;
            for (const record& each : records("spent:")) {
                total.starts += each.starts;
                total.cost += each.cost;
            }
            return total.starts == starts && total.cost == cost && records("reserved:").empty();
        });
    }

    /// As if the window had passed.
    void end_window() const {
        for (const record& each : records("spent:"))
            ask({"HSET", key("rate"), each.field, "1 1 1"});
        (void)join();  // its first call serves the queue
    }
};

}  // namespace

TEST_CASE_FIXTURE(rated, "gates share a window's starts, and hold no slot while they wait") {
    rate = {.starts = 3, .per = 1h};
    int slots = 0;
    SUBCASE("with a rate alone") {}
    SUBCASE("with a concurrency too") { slots = 2; }
    taskgate::gate one = gate_on(open(slots));
    taskgate::gate other = gate_on(join());
    for (taskgate::gate* each : {&one, &other, &one}) each->submit([] {}).get();

    auto fourth = other.submit([] {});
    CHECK(counts(3, 0));
    CHECK(comes_to(0, 1));
    CHECK_FALSE(is_ready(fourth));
    end_window();
    fourth.get();
}

TEST_CASE_FIXTURE(rated, "a task that waits for a slot holds no quota") {
    rate = {.starts = 2, .per = 1h};
    taskgate::gate holder = gate_on(open(1));
    taskgate::gate other = gate_on(join());
    running_task task{holder};
    auto waiting = other.submit([] {});
    REQUIRE(comes_to(1, 1));
    // The running task's start is either still reserved or already spent.
    CHECK(records("reserved:").size() + records("spent:").size() == 1);
    task.end();
    waiting.get();
    CHECK(counts(2, 0));
}

TEST_CASE_FIXTURE(rated, "no start comes sooner than the window allows") {
    rate = {.starts = 2, .per = 40ms};
    taskgate::gate limit = gate_on(open(0));
    const auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < 7; ++i) limit.post([] {});
    limit.wait_idle();
    CHECK(std::chrono::steady_clock::now() - began >= 120ms);
}

TEST_CASE_FIXTURE(rated, "a backlog under a generous rate costs far less than a call a task") {
    rate = {.starts = 1'000'000, .per = 1h};
    taskgate::gate limit = gate_on(open(0), 1);
    limit.pause();
    for (int i = 0; i < 3000; ++i) limit.post([] {});
    limit.resume();
    limit.wait_idle();
    CHECK(script_calls() < 1000);
    CHECK(counts(3000, 0));
}

TEST_CASE_FIXTURE(rated, "cheap tasks wait behind a dear one, which may be above the allowance") {
    rate = {.per = 1h, .cost = 100};
    bare_link dear{open(0)};
    bare_link cheap{join()};
    cheap.finish(cheap.start(30));
    dear.ask_for(5000);
    REQUIRE(comes_to(0, 1));
    cheap.ask_for(1);
    REQUIRE(comes_to(0, 2));
    CHECK(counts(1, 30));

    end_window();
    dear.finish(dear.take(5000));
    CHECK(counts(1, 100));
    CHECK(cheap->in_hand() == 0);
    end_window();
    CHECK(cheap.take(1) != 0);
}

TEST_CASE_FIXTURE(rated, "a slot whose quota cannot pay for the task is not in hand") {
    rate = {.per = 1h, .cost = 100};
    bare_link gate{open(1)};
    gate.finish(gate.start(50));
    gate.ask_for(10);
    REQUIRE(eventually([&] { return gate->in_hand() == 1; }));
    SUBCASE("once the gate expects a dearer one") { gate.ask_for(60); }
    SUBCASE("once the gate has tried a dearer one") { CHECK_FALSE(gate->take_for(60)); }
    CHECK(gate->in_hand() == 0);
    CHECK(comes_to(0, 1));
    CHECK(counts(1, 50));
    CHECK(gate.start(50) != 0);
}

TEST_CASE_FIXTURE(rated, "a corrected cost frees quota or takes more") {
    rate = {.per = 1h, .cost = 100};
    bare_link gate{open(0)};
    bare_link other{join()};
    const auto slot = gate.start(80);
    SUBCASE("before the server has heard of the start") {}
    SUBCASE("after it has") {
        gate.finish(gate.start(0));
        REQUIRE(counts(2, 80));
    }
    other.ask_for(70);
    REQUIRE(comes_to(1, 1));
    gate->correct_cost(slot, 80, 20);
    const auto others = other.take(70);
    REQUIRE(others != 0);

    other->correct_cost(others, 70, 90);
    other.finish(others);
    REQUIRE(comes_to(1, 0));
    gate.ask_for(1);
    CHECK(comes_to(1, 1));
}

TEST_CASE_FIXTURE(rated, "awaited work pays the rate, and passes those that wait for its slot") {
    rate = {.starts = 2, .per = 1h, .cost = 100};
    bare_link holder{open(1)};
    bare_link other{join()};
    const auto slot = holder.start(10);
    other.ask_for(1);
    REQUIRE(comes_to(1, 1));
    CHECK(holder.charge(20));

    CHECK_FALSE(holder->try_charge(5));
    REQUIRE(counts(2, 30));
    CHECK_FALSE(holder->try_charge(5));
    end_window();
    CHECK(holder.charge(5));
    holder.finish(slot);
    CHECK(other.take(1) != 0);
}

TEST_CASE_FIXTURE(rated, "a throttle holds off every gate, awaited work included") {
    SUBCASE("with a rate") { rate = {.starts = 100, .per = 1h}; }
    SUBCASE("without one") {}
    bare_link other{open(4)};
    REQUIRE(other.start(1) != 0);
    const auto began = std::chrono::steady_clock::now();
    bare_link{join()}->throttle(std::chrono::nanoseconds{100ms}.count());

    bare_link newcomer{join()};
    CHECK(newcomer.start(1) != 0);
    CHECK(std::chrono::steady_clock::now() - began >= 99ms);

    newcomer->throttle(std::chrono::nanoseconds::max().count());
    CHECK_FALSE(newcomer->try_charge(1));
    CHECK(eventually([&] { return ask({"PTTL", key("state")})->integer > 23h / 1ms; }));
    CHECK(ask({"PTTL", key("state")})->integer <= 24h / 1ms + 1000);
    CHECK(eventually([&] { return !other->try_charge(1); }));
}

TEST_CASE_FIXTURE(rated,
                  "a task's cost, its correction and its awaited work all reach the server") {
    rate = {.per = 1h, .cost = 100};
    taskgate::gate limit = gate_on(open(1));
    const auto ask_twice = [&] {
        taskgate::this_task::set_cost(25);
        limit.with({.cost = 7}).spawn([] {}).get();
    };
    limit.with({.cost = 60}).submit(ask_twice).get();
    CHECK(counts(2, 32));

    auto dear = limit.with({.cost = 69}).submit([] {});
    CHECK(comes_to(0, 1));
    CHECK_FALSE(is_ready(dear));
    end_window();
    dear.get();
}

TEST_CASE_FIXTURE(rated, "a task that throws throttled holds off the fleet unless it has a key") {
    taskgate::gate limit = gate_on(open(4));
    taskgate::gate other = gate_on(join());
    const auto refused = [] { throw taskgate::throttled{1h}; };
    CHECK_THROWS_AS(limit.with({.key = "a"}).submit(refused).get(), taskgate::throttled);
    REQUIRE(comes_to(0, 0));
    other.submit([] {}).get();

    CHECK_THROWS_AS(limit.submit(refused).get(), taskgate::throttled);
    REQUIRE(comes_to(0, 0));
    auto held_off = other.spawn([] {});
    CHECK(comes_to(0, 1));
    held_off.cancel();
}

TEST_CASE_FIXTURE(rated, "a gate that goes returns quota that its awaited work never used") {
    rate = {.starts = 5, .per = 1h};
    {
        bare_link gate{open(1)};
        const auto slot = gate.start(1);
        REQUIRE_FALSE(gate->try_charge(1));
        REQUIRE(eventually([&] { return !records("spent:").empty(); }));
        gate.finish(slot);
        REQUIRE(comes_to(0, 0));
    }
    CHECK(counts(1, 0));
}

TEST_CASE_FIXTURE(rated, "a window outlasts the processes that spent it") {
    rate = {.starts = 1, .per = 1h};
    gate_on(open(0)).submit([] {}).get();
    CHECK(ask({"PTTL", key("rate")})->integer > 1h / 1ms);
    ask({"DEL", key("state")});
    bare_link later{open(0)};
    later.ask_for(1);
    CHECK(comes_to(0, 1));
    CHECK(counts(1, 0));
}

TEST_CASE_FIXTURE(rated, "a process that disagrees about the rate is told both rates") {
    rate = {.starts = 5, .per = 1min};
    const auto limit = open(0);
    rate.cost = 70;
    CHECK(has(message_of<redis::refused>([&] { (void)join(); }),
              "{.starts = 5, .per = 60000ms, .cost = unlimited}, but this process asks for "
              "{.starts = 5, .per = 60000ms, .cost = 70}"));
    size = 3;
    CHECK(has(message_of<redis::size_mismatch>([&] { (void)join(); }), "with size unlimited"));
}
