// What is particular to the `std::future`s that a gate makes.

#include <array>

#include <taskgate/limit_function.hpp>

#include "support.hpp"

using namespace support;

namespace {

int count_down_through_futures(const gate& limit, int depth) {
    if (depth == 0) return 0;
    return 1 + limit.submit(count_down_through_futures, std::cref(limit), depth - 1).get();
}

}  // namespace

TEST_CASE("a task may wait for a std::future of its own full gate" *
          doctest::skip(!gate_sees_std_waits)) {
    const gate one{either_way({.concurrency = 1})};
    CHECK(one.submit(count_down_through_futures, std::cref(one), 500).get() == 500);
    one.submit([&] {
           CHECK(one(twice, 1).get() == 2);
           CHECK(one.try_submit(twice, 2)->get() == 4);
           CHECK(one.with({.key = "k"}).submit(twice, 3).share().get() == 6);
           CHECK(outcome(one.submit(failing("boom"))) == "boom");
           CHECK(one.map_settled(numbers(3), twice)[2].get() == 4);

           taskgate::group members{one};
           const std::future<int> member = members.submit(twice, 4);
           member.wait();
           CHECK(is_ready(member));
       })
        .get();
}

TEST_CASE("every slot may wait for a std::future at once" * doctest::skip(!gate_sees_std_waits)) {
    const gate limit{8};
    latch full{8};
    const auto ask = [&](int item) {
        full.arrive_and_wait();
        return limit.submit(twice, item).get();
    };
    CHECK(limit.map(numbers(8), ask) == std::vector{0, 2, 4, 6, 8, 10, 12, 14});
}

TEST_CASE("a limited function may call itself" * doctest::skip(!gate_sees_std_waits)) {
    std::function<std::future<int>(int)> factorial;
    factorial = taskgate::limit_function(
        [&](int number) { return number == 0 ? 1 : number * factorial(number - 1).get(); }, 1);
    CHECK(factorial(6).get() == 720);
}

TEST_CASE("a task may wait for a std::future that was submitted from outside" *
          doctest::skip(!gate_sees_all_std_waits)) {
    gate one{1};
    std::future<int> later;
    one.pause();
    std::future<int> earlier = one.submit([&] { return later.get() + 1; });
    later = one.submit(twice, 2);
    one.resume();
    CHECK(earlier.get() == 5);
}

TEST_CASE("a task that waits for a running task's std::future lends to what that waits for" *
          doctest::skip(!gate_sees_std_waits)) {
    const gate front{1};
    const gate back{1};
    latch running;
    const auto call_back = [&] {
        running.count_down();
        return front.submit(twice, 21).get();
    };
    const auto call = [&] {
        std::future<int> answer = back.submit(call_back);
        running.wait();
        return answer.get();
    };
    CHECK(front.submit(call).get() == 42);
}

TEST_CASE("running tasks that wait for each other's std::futures end with deadlock" *
          doctest::skip(!gate_sees_std_waits)) {
    const gate limit{3};
    std::array<std::shared_future<void>, 2> pair;
    latch all_set{3};
    const auto wait_for_other = [&](std::size_t other) {
        all_set.arrive_and_wait();
        pair[other].get();
    };
    const auto start_both = [&] {
        pair = {limit.submit(wait_for_other, 1U), limit.submit(wait_for_other, 0U)};
        all_set.count_down();
    };
    limit.submit(start_both).get();
    CHECK(outcome(pair[0]) == "deadlock");
    CHECK(outcome(pair[1]) == "deadlock");
}

TEST_CASE("a timed wait for a std::future runs no work") {
    const gate one{1};
    blocker full{one};
    const std::future<int> outside = one.submit(twice, 1);
    CHECK(outside.wait_for(0s) == std::future_status::timeout);
    CHECK(outside.wait_for(1ms) == std::future_status::timeout);
    CHECK(outside.wait_until(std::chrono::system_clock::now() + 1ms) ==
          std::future_status::timeout);
    full.release();
    CHECK(becomes_ready(outside));

    const auto poll = [&] { return one.submit(nothing).wait_for(1ms); };
    const bool is_marked = gate_sees_std_waits && !gate_sees_all_std_waits;
    CHECK(one.submit(poll).get() ==
          (is_marked ? std::future_status::deferred : std::future_status::timeout));
}

TEST_CASE_TEMPLATE("at a limit of 1, a task finds the std::future of the one before ready", Result,
                   int, std::string) {
    gate one{1};
    std::vector<std::future<Result>> results(static_cast<std::size_t>(scaled(100'000)));
    int unready = 0;
    one.pause();
    for (std::size_t i = 0; i < results.size(); ++i) {
        results[i] = one.submit([&, i] {
            unready += i > 0 && !is_ready(results[i - 1]) ? 1 : 0;
            return Result{};
        });
    }
    one.resume();
    one.wait_idle();
    CHECK(unready == 0);
}

TEST_CASE("a shared_future wakes all its waiters, timed or not, in tasks or not") {
    const gate limit{5};
    latch may_end;
    const std::shared_future<std::string> text =
        limit.submit([&] { return may_end.wait(), std::string(100, 'x'); }).share();
    latch all_wait{8};
    const auto read = [&, text](bool is_timed) {
        all_wait.count_down();
        if (is_timed) CHECK(becomes_ready(text));
        CHECK(text.get().size() == 100);
    };
    std::vector<std::future<void>> readers;
    for (const bool is_timed : {false, true, false, true}) {
        readers.push_back(limit.submit(read, is_timed));
        readers.push_back(elsewhere([=] { read(is_timed); }));
    }
    all_wait.wait();
    may_end.count_down();
    taskgate::get_all(readers);
}

TEST_CASE("a std::future's value is destroyed once, whichever of the task and the future is last") {
    const auto witness = std::make_shared<int>();
    const auto give = [&witness] { return std::shared_ptr{witness}; };
    std::shared_future<std::shared_ptr<int>> outlives_the_gate;
    {
        gate one{1};
        one.pause();
        static_cast<void>(one.submit(give));
        outlives_the_gate = one.submit(give).share();
    }
    CHECK(witness.use_count() == 2);
    CHECK(outlives_the_gate.get() == witness);
    outlives_the_gate = {};
    CHECK(witness.use_count() == 1);
}
