// What a stream gives when its input or an item fails or is slow, and what it holds meanwhile.

#include <ranges>

#include "support.hpp"

using namespace support;

namespace {

/// What the stream gives, and then "ok" or what it throws.
std::string read_all(auto&& results) {
    std::string text;
    const std::string end = outcome_of([&] {
        for (const int item : results) text += std::to_string(item) + ' ';
    });
    return text + end;
}

int same(int item) { return item; }

counter failing_input(int at) {
    return {.on_read = [at](int item) {
        if (item == at) throw std::runtime_error{"connection lost"};
    }};
}

}  // namespace

TEST_CASE("the results of all that was read come out before an error of the input") {
    const gate limit{4};
    CHECK(read_all(limit.stream(failing_input(4), same)) == "0 1 2 3 connection lost");
    CHECK(read_all(limit.stream(failing_input(0), same)) == "connection lost");
    CHECK(read_all(limit.stream(failing_input(4), [](int /*item*/) { return 7; },
                                {.ordered = false})) == "7 7 7 7 connection lost");

    const auto bad_key = [](const int& item) {
        return item < 2 ? item : throw std::runtime_error{"bad key"};
    };
    CHECK(read_all(limit.stream(numbers(9), same, {}, {.key_of = bad_key})) == "0 1 bad key");
}

TEST_CASE("an item's failure comes before a later error of the input") {
    const auto parse = [](int item) { return item != 2 ? item : throw std::runtime_error{"bad"}; };
    CHECK(read_all(gate{4}.stream(failing_input(4), parse)) == "0 1 bad");
}

TEST_CASE("an ordered stream reports its first bad item, though a later one fails sooner") {
    const gate limit{8};
    const auto parse = [&](const std::stop_token& stop, int line) {
        if (line < 4) wait_until([&] { return limit.stats().failed > 0; });
        CHECK((line > 3 || !stop.stop_requested()));
        if (line == 3 || line == 10) throw std::runtime_error{"line " + std::to_string(line)};
        return line;
    };
    CHECK(read_all(limit.stream(numbers(20), parse)) == "0 1 2 line 3");
}

TEST_CASE("an ordered stream still runs the queued items before one that fails") {
    const gate limit{{.concurrency = 4, .per_key = 1}};
    blocker holder{limit.with({.key = 0})};
    const auto parse = [](int item) { return item != 2 ? item : throw std::runtime_error{"bad"}; };
    [[maybe_unused]] const auto released = elsewhere([&] {
        wait_until([&] { return limit.stats().failed > 0; });
        holder.release();
    });
    CHECK(read_all(limit.stream(numbers(5), parse, {}, {.key_of = same})) == "0 1 bad");
}

TEST_CASE("a result that is ready does not wait for the input") {
    gate limit{4};
    int read = 0;
    const counter slow{.on_read = [&](int item) {
        limit.wait_idle();  // each read outlasts the items before it
        read = item + 1;
    }};
    int given = 0;
    for (const int item : limit.stream(slow, same)) {
        REQUIRE(read <= item + 2);
        if (++given == 20) break;
    }
}

TEST_CASE("a result that is ready does not wait for places in a bounded queue") {
    gate limit{{.concurrency = 1, .max_pending = 1}};
    std::atomic<int> started = 0;
    auto results = limit.stream(numbers(100), [&](int item) { return ++started, item; });
    CHECK(*results.begin() == 0);
    CHECK(started <= 4);
}

TEST_CASE("the first answer wins inside a task too") {
    const auto ask = [](std::stop_token stop, int mirror) {
        if (mirror == 0) until_stopped(std::move(stop));
        return mirror;
    };
    const gate limit{8};
    const auto race = [&] {
        return *limit.stream(std::views::iota(0, 3), ask, {.ordered = false}).begin();
    };
    for (int round = 0; round < 200; ++round) REQUIRE(limit.spawn(race).get() != 0);
}

TEST_CASE("a task that reads an ordered stream runs no item but the next") {
    const gate limit{2};
    const auto reader = [&] {
        latch first_runs;
        latch first_seen;
        const auto step = [&, own = std::this_thread::get_id()](int item) {
            if (item == 0) first_runs.count_down();
            if (item > 0 && std::this_thread::get_id() == own) first_seen.wait();
            return item;
        };
        const counter input{.count = 5, .on_read = [&](int item) {
                                if (item == 1) first_runs.wait();
                            }};
        auto results = limit.stream(input, step);
        const int first = *results.begin();
        first_seen.count_down();
        return first;
    };
    for (int round = 0; round < 50; ++round) REQUIRE(limit.spawn(reader).get() == 0);
}

TEST_CASE("a task reads either kind of stream at a limit of 1") {
    const gate one{1};
    for (const bool ordered : {true, false}) {
        const auto reader = [&] {
            return read_all(one.stream(counter{4}, same, {.ordered = ordered}));
        };
        CHECK(one.spawn(reader).get() == "0 1 2 3 ok");
    }
}

TEST_CASE("max_weight bounds the items under way, and one always fits") {
    const gate limit{8};
    const std::vector<int> sizes{3, 3, 3, 50, 1, 1, 4, 0, 6, 10, 2};
    for (const bool ordered : {true, false}) {
        gauge held;
        const auto load = [&](int size) {
            held.add(size);
            CHECK((held.level() <= 10 || size == 50));
            return size;
        };
        int total = 0;
        for (const int size : limit.stream(sizes, load, {.ordered = ordered, .max_weight = 10},
                                           {.weight_of = same})) {
            held.add(-size);
            total += size;
        }
        CHECK(total == 83);
        CHECK(held.peak() == 50);
    }
    CHECK_THROWS_WITH_AS(static_cast<void>(limit.stream(sizes, same, {.max_weight = 0})),
                         "taskgate: max_weight must be at least 1", std::invalid_argument);
}

TEST_CASE("max_weight still lets several items run at once") {
    const gate limit{8};
    latch three{3};
    const auto meet = [&](int item) { return three.arrive_and_wait(), item; };
    CHECK(read_all(limit.with({.weight = 3}).stream(numbers(4), meet, {.max_weight = 10})) ==
          "0 1 2 3 ok");
}
