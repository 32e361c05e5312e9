// Limits as services state them: for each key, by cost, by throttle and by feedback. A window or a
// throttle of an hour stands for one that does not end, and `try_acquire` asks whether a task could
// start now.

#include <array>
#include <optional>

#include "support.hpp"

using namespace support;
using taskgate::this_task::set_cost, taskgate::this_task::set_weight;

namespace {

job refused_for(taskgate::duration time) {
    return [time] { throw taskgate::throttled{time, "429"}; };
}

bool admits_cost(const gate& limit, taskgate::bound cost, const taskgate::task_key& key = {}) {
    return limit.with({.cost = cost, .key = key}).try_acquire().has_value();
}

/// Serves `capacity` calls at once, each in `latency`.
struct mock_service {
    mock_service(int capacity, steady_clock::duration time) : slots{capacity}, latency{time} {}

    void call() const { serve(slots.acquire()); }
    void call_or_refuse(taskgate::duration retry_after) const {
        const std::optional<taskgate::permit> slot = slots.try_acquire();
        if (!slot) throw taskgate::throttled{retry_after};
        serve(*slot);
    }
    void serve(const taskgate::permit& /*slot*/) const { std::this_thread::sleep_for(latency); }

    gate slots;
    steady_clock::duration latency;
};

}  // namespace

// fair

TEST_CASE("the keys of a fair gate take turns, and tasks with no key count as one") {
    journal log;
    gate limit{{.concurrency = 1, .fair = true}};
    limit.pause();
    for (int i = 0; i < 4; ++i) limit.with({.key = "a"}).post(log.writer("a" + std::to_string(i)));
    for (int i = 0; i < 2; ++i) limit.post(log.writer("none"));
    limit.with({.key = "b"}).post(log.writer("b"));
    limit.resume();
    limit.wait_idle();
    CHECK(log.text() == "a0 none b a1 none a2 a3");
}

TEST_CASE("a fair gate gives the next slot to the key that runs the fewest tasks") {
    journal log;
    gate limit{{.concurrency = 4, .fair = true}};
    const blocker two{limit.with({.key = "a"}), 2};
    const blocker one{limit.with({.key = "b"})};
    limit.pause();
    std::vector<taskgate::future<void>> all;
    for (const char* key : {"a", "b", "b", "c", "c"}) {
        all.push_back(limit.with({.key = key}).spawn(log.writer(key)));
    }
    limit.resume();
    taskgate::get_all(all);
    CHECK(log.text() == "c c b b a");
}

TEST_CASE("one key alone fills a fair gate") {
    const gate limit{{.concurrency = 6, .fair = true}};
    const blocker all{limit.with({.key = "only"}), 6};
    CHECK(limit.active_count() == 6);
}

TEST_CASE("in a fair gate priority comes first, and a low one still ages") {
    const auto order_with = [](taskgate::duration step) {
        journal log;
        gate limit{{.concurrency = 1, .fair = true, .ageing = step}};
        limit.pause();
        CHECK(stays_unready(limit.with({.key = "low"}).spawn(log.writer("low"))));
        const auto high = limit.with({.priority = 1, .key = "high"});
        for (int i = 0; i < 2; ++i) high.post(log.writer("high"));
        limit.resume();
        limit.wait_idle();
        return log.text();
    };
    CHECK(order_with(1h) == "high high low");
    CHECK(order_with(1ms) == "low high high");
}

TEST_CASE("a fair gate shares out its rate too") {
    journal log;
    gate limit{{.rate = {.starts = 4, .per = 1h}, .fair = true}};
    limit.pause();
    for (int i = 0; i < 10; ++i) limit.with({.key = "busy"}).post(nothing);
    auto quiet = limit.with({.key = "quiet"}).spawn(nothing);
    limit.resume();
    CHECK(becomes_ready(quiet));
    wait_until([&] { return limit.stats().succeeded == 4; });
    CHECK(limit.clear_queue() == 7);
}

// max_pending and per_key_pending

TEST_CASE("a stalled key that fills a bounded queue blocks no other") {
    const gate crawler{{.concurrency = 8, .max_pending = 16, .per_key = 1}};
    const auto slow = crawler.with({.key = "slow"});
    const blocker stalled{slow};
    for (int i = 0; i < 16; ++i) slow.post(nothing);
    CHECK_FALSE(slow.try_post(never));
    CHECK(crawler.with({.key = "fast"}).try_post(nothing));
    for (int i = 0; i < 200; ++i) crawler.with({.key = i % 3}).post(nothing);
}

TEST_CASE("a task that can start is not refused") {
    const std::array<taskgate::gate_options, 4> shapes{{
        {.concurrency = 16, .max_pending = 1},
        {.concurrency = 16, .max_pending = 1, .rate = {.starts = 100'000}},
        {.concurrency = 16, .per_key = 16, .per_key_pending = 1},
        {.concurrency = 16, .max_pending = 1, .capacity = 16, .fair = true},
    }};
    for (const taskgate::gate_options& shape : shapes) {
        const gate root{shape};
        const gate child{{.parent = &root}};
        for (int round = 0; round < 20; ++round) {
            CAPTURE(&shape - shapes.data());
            CAPTURE(round);
            latch end;
            const job hold = [&] { end.wait(); };
            const auto to = (round % 2 == 0 ? root : child).with({.key = "a"});
            int taken = 0;
            for (int i = 0; i < 20; ++i) taken += to.try_post(hold) ? 1 : 0;
            CHECK(taken == 16 + 1);
            end.count_down();
            root.wait_idle();
        }
    }
}

TEST_CASE("per_key_pending refuses or blocks one key's producers and no other's") {
    const gate limit{{.concurrency = 1, .per_key_pending = 2}};
    const auto noisy = limit.with({.key = "noisy"});
    blocker full{limit};
    for (int i = 0; i < 2; ++i) CHECK(noisy.try_post(nothing));
    CHECK_FALSE(noisy.try_post(never));
    auto producer = elsewhere([&] { noisy.post(nothing); });
    CHECK(stays_unready(producer));
    CHECK(limit.with({.key = "quiet"}).try_post(nothing));
    for (int i = 0; i < 5; ++i) CHECK(limit.try_post(nothing));
    full.release();
    CHECK(outcome(producer) == "ok");
}

TEST_CASE("a producer that waits for its key's place is freed by all that ends the wait") {
    gate limit{{.per_key_pending = 1}};
    const auto key = limit.with({.key = "a"});
    limit.pause();
    const auto first = key.spawn(nothing);
    std::stop_source source;
    auto producer = elsewhere([&] {
        const auto sent = limit.with({.key = "a", .stop = source.get_token()}).spawn(nothing);
        if (sent.ready()) throw taskgate::cancelled{};
    });
    CHECK(stays_unready(producer));

    std::string expected = "ok";
    SUBCASE("a cancelled task") { first.cancel(); }
    SUBCASE("a higher bound") { limit.set_per_key_pending(2); }
    SUBCASE("no bound") { limit.set_per_key_pending(taskgate::unlimited); }
    SUBCASE("its stop token") { source.request_stop(), expected = "cancelled"; }
    SUBCASE("close") { limit.close(), expected = "closed"; }
    CHECK(outcome(producer) == expected);
}

TEST_CASE("set_per_key_pending counts the tasks that wait already, and drops none") {
    gate limit{1};
    const auto key = limit.with({.key = "a"});
    limit.pause();
    for (int i = 0; i < 3; ++i) key.post(nothing);
    limit.set_per_key_pending(2);
    CHECK_FALSE(key.try_post(never));
    limit.resume();
    limit.wait_idle();
    CHECK(limit.stats().succeeded == 3);
}

TEST_CASE("a task is never blocked by its own gate's per_key_pending") {
    gate limit{{.concurrency = 1, .per_key = 1, .per_key_pending = 1}};
    const auto key = limit.with({.key = "a"});
    key.post(job{[&] {
        for (int i = 0; i < 5; ++i) key.post(nothing);
    }});
    limit.wait_idle();
    CHECK(limit.stats().succeeded == 6);
}

TEST_CASE("many producers of many keys pass through small bounds") {
    const gate limit{{.concurrency = 3, .max_pending = 4, .per_key = 1, .per_key_pending = 1}};
    std::array<std::future<void>, 4> producers;
    for (auto& each : producers) {
        each = elsewhere([&] {
            for (int i = 0; i < 500; ++i) limit.with({.key = i % 5}).post(nothing);
        });
    }
    for (auto& each : producers) each.get();
    limit.wait_idle();
    CHECK(limit.stats().succeeded == 2000);
}

// per_key_rate

TEST_CASE("a key's window is remembered while the key is idle, and holds up no other") {
    gate limit{{.concurrency = 1, .per_key_rate = {.starts = 2, .per = 1h}}};
    for (int i = 0; i < 2; ++i) limit.with({.key = "a"}).post(nothing);
    limit.wait_idle();
    auto third = limit.with({.key = "a"}).spawn(nothing);
    CHECK(outcome(limit.with({.key = "b"}).spawn(nothing)) == "ok");
    for (int i = 0; i < 5; ++i) CHECK(outcome(limit.spawn(nothing)) == "ok");
    CHECK(limit.snapshot().pending.rate == 1);

    SUBCASE("more starts") { limit.set_per_key_rate({.starts = 3, .per = 1h}); }
    SUBCASE("a shorter window") { limit.set_per_key_rate({.starts = 2, .per = 1ms}); }
    SUBCASE("no rate") { limit.set_per_key_rate({}); }
    CHECK(outcome(third) == "ok");
}

TEST_CASE("set_per_key_rate binds the tasks that wait already") {
    gate limit{2};
    limit.pause();
    for (int i = 0; i < 6; ++i) limit.with({.key = i % 2}).post(nothing);
    limit.set_per_key_rate({.starts = 1, .per = 1h});
    limit.resume();
    wait_until([&] { return limit.stats().succeeded >= 2; });
    CHECK_FALSE(limit.wait_idle_for(5ms));
    CHECK(limit.clear_queue() == 4);
}

TEST_CASE("each retry spends its key's starts and cost") {
    const gate limit{{.per_key_rate = {.per = 1h, .cost = 10}}};
    const auto thrice = limit.with({.cost = 3, .key = 1, .retry = {.attempts = 3, .backoff = 0s}});
    CHECK(outcome(thrice.spawn(failing("boom"))) == "boom");
    CHECK_FALSE(admits_cost(limit, 2, 1));
    CHECK(admits_cost(limit, 1, 1));
    CHECK(admits_cost(limit, 10, 2));
}

// cost

TEST_CASE("the costs that begin in a window add up to at most the allowance") {
    const gate limit{{.rate = {.starts = 5, .per = 1h, .cost = 10}}};
    CHECK(admits_cost(limit, 6));
    CHECK_FALSE(admits_cost(limit, 5));
    CHECK(admits_cost(limit, 3));
    CHECK(limit.try_acquire());
    CHECK_FALSE(limit.try_acquire());
    CHECK(admits_cost(limit, 0));
    CHECK(admits_cost(limit, 0));
    CHECK_FALSE(admits_cost(limit, 0));
}

TEST_CASE("a task above the allowance has a window to itself, and cheap ones do not starve it") {
    constexpr auto window = 10ms;
    const taskgate::rate_limit rate{.per = window, .cost = 10};
    taskgate::gate_options options{.concurrency = 1};
    SUBCASE("of the gate") { options.rate = rate; }
    SUBCASE("of the key") { options.per_key_rate = rate; }
    journal log;
    const gate limit{options};
    const auto cheap = limit.with({.key = "a"});
    const auto before = steady_clock::now();

    cheap.post(log.writer("cheap"));
    limit.with({.cost = taskgate::unlimited, .key = "a"}).post(log.writer("dear"));
    for (int i = 0; i < 2; ++i) cheap.post(log.writer("cheap"));
    limit.wait_idle();

    CHECK(log.text() == "cheap dear cheap cheap");
    CHECK(steady_clock::now() - before >= 2 * window);
}

TEST_CASE("cheap tasks of one child do not starve a dear task of the same key in another") {
    journal log;
    gate parent{{.concurrency = 1, .per_key_rate = {.per = 10ms, .cost = 10}}};
    const gate one{{.parent = &parent}};
    const gate other{{.parent = &parent}};
    const auto cheap = one.with({.key = "a"});
    parent.pause();
    cheap.post(log.writer("cheap"));
    other.with({.cost = 10, .key = "a"}).post(log.writer("dear"));
    for (int i = 0; i < 2; ++i) cheap.post(log.writer("cheap"));
    parent.resume();
    parent.wait_idle();
    CHECK(log.text() == "cheap dear cheap cheap");
}

TEST_CASE("set_cost replaces the estimate, and an excess delays later starts") {
    const gate limit{{.rate = {.per = 1h, .cost = 100}}};
    limit.with({.cost = 90}).spawn(job{[] { set_cost(50), set_cost(10); }}).get();
    CHECK_FALSE(admits_cost(limit, 91));
    CHECK(admits_cost(limit, 80));
    limit.spawn(job{[] { set_cost(taskgate::unlimited); }}).get();
    CHECK_FALSE(admits_cost(limit, 1));
}

TEST_CASE("a lower cost or weight starts a waiting task at once") {
    taskgate::gate_options options;
    SUBCASE("cost") { options.rate = {.per = 1h, .cost = 10}; }
    SUBCASE("a key's cost") { options.per_key_rate = {.per = 1h, .cost = 10}; }
    SUBCASE("weight") { options.capacity = 10; }
    latch may_correct;
    latch both{2};
    const gate limit{options};
    const auto large = limit.with({.weight = 8, .cost = 8, .key = "a"});
    large.post(job{[&] {
        may_correct.wait();
        set_cost(2), set_weight(2);
        both.arrive_and_wait();
    }});
    auto second = large.spawn(both.meeting());
    CHECK(stays_unready(second));
    may_correct.count_down();
    CHECK(outcome(second) == "ok");
}

TEST_CASE("set_weight never blocks, and its excess lasts until the attempt ends") {
    const gate root{{.capacity = 10}};
    const gate child{{.parent = &root}};
    const blocker other{root};
    latch grown;
    latch may_end;
    auto growing = child.spawn(job{[&] {
        set_weight(50);
        grown.count_down();
        may_end.wait();
    }});
    grown.wait();
    CHECK_FALSE(root.try_acquire());
    may_end.count_down();
    child.wait_idle();
    CHECK_FALSE(root.with({.weight = 10}).try_acquire());
    CHECK(root.with({.weight = 9}).try_acquire());
}

TEST_CASE("a retry starts from the estimates again") {
    const gate limit{{.capacity = 10, .rate = {.per = 1h, .cost = 10}}};
    int attempts = 0;
    const job corrects_once = [&] {
        if (++attempts == 1) return set_cost(5), set_weight(10), failing("boom")();
        CHECK(limit.snapshot().holders.at(0).weight == 2);
    };
    limit.with({.weight = 2, .cost = 2, .retry = {.attempts = 2, .backoff = 0s}})
        .spawn(corrects_once)
        .get();
    CHECK_FALSE(admits_cost(limit, 4));
    CHECK(admits_cost(limit, 3));
}

TEST_CASE("set_cost and set_weight are harmless in a plain gate, and an error outside a task") {
    gate limit{2};
    for (int i = 0; i < 100; ++i) limit.post(job{[] { set_cost(7), set_weight(7); }});
    limit.wait_idle();
    limit.set_capacity(2);
    check_all_slots_work(limit, 2);
    CHECK_THROWS_WITH_AS(set_cost(1), doctest::Contains{"set_cost"}, std::logic_error);
    CHECK_THROWS_WITH_AS(set_weight(1), doctest::Contains{"set_weight"}, std::logic_error);
}

// throttled

TEST_CASE("throttled stops the task's key, and reaches the caller") {
    const gate limit{1};
    try {
        limit.with({.key = "a"}).spawn(refused_for(1h)).get();
        FAIL("it must throw");
    } catch (const taskgate::throttled& error) {
        CHECK(error.retry_after().nanoseconds() == taskgate::duration{1h}.nanoseconds());
    }
    const auto held = limit.with({.key = "a"}).spawn(never);
    CHECK(outcome(limit.with({.key = "b"}).spawn(nothing)) == "ok");
    CHECK(outcome(limit.spawn(nothing)) == "ok");
    CHECK(limit.snapshot().pending.throttle == 1);
    CHECK(held.cancel());
}

TEST_CASE("throttled without a key stops the gate, before the next task in line") {
    gate limit{{.concurrency = 1, .on_error = [](const std::exception_ptr& /*error*/) {}}};
    limit.pause();
    limit.post(refused_for(1h));
    for (int i = 0; i < 50; ++i) limit.post(never);
    limit.resume();
    wait_until([&] { return limit.stats().failed == 1; });
    CHECK(stays_unready(limit.with({.priority = 9, .key = "a"}).spawn(never)));
    CHECK(outcome(limit.with({.start_within = 1ms}).spawn(never)) == "expired");
    CHECK(limit.clear_queue() == 51);
}

TEST_CASE("a throttle holds back awaited work") {
    gate limit{either_way({.concurrency = 1})};
    const job waits = [&] {
        const auto before = steady_clock::now();
        limit.throttle(20ms);
        CHECK(limit.spawn(steady_clock::now).get() - before >= 20ms);
    };
    limit.spawn(waits).get();
}

TEST_CASE("a throttled task's retry waits at least as long, whatever its max_backoff") {
    const gate limit{1};
    std::vector<steady_clock::time_point> starts;
    const job refused_once = [&] {
        starts.push_back(steady_clock::now());
        if (starts.size() == 1) throw taskgate::throttled{20ms};
    };
    limit.with({.retry = {.attempts = 2, .backoff = 0s, .max_backoff = 0s}})
        .spawn(refused_once)
        .get();
    CHECK(starts.at(1) - starts.at(0) >= 20ms);
}

TEST_CASE("throttle holds back permits, and a shorter one does not end a longer") {
    gate limit{2};
    limit.throttle(1h, "a");
    limit.throttle(1ns, "a");
    const auto before = steady_clock::now();
    limit.throttle(10ms);
    CHECK(limit.with({.key = "b"}).try_acquire_for(1h));
    CHECK(steady_clock::now() - before >= 10ms);
    CHECK_FALSE(limit.with({.key = "a"}).try_acquire());
}

TEST_CASE("a throttle of no time or less does nothing, even to an adaptive limit") {
    gate limit{{.concurrency = 64, .adaptive = true}};
    const std::size_t at_first = limit.concurrency();
    for (const taskgate::duration none :
         {taskgate::duration{0s}, {-1s}, {std::chrono::hours::min()}}) {
        limit.throttle(none);
        limit.throttle(none, "a");
        CHECK(limit.with({.key = "a"}).try_acquire());
        CHECK(limit.concurrency() == at_first);

        const gate other{1};
        CHECK(outcome(other.spawn(refused_for(none))) == "429");
        CHECK(outcome(other.spawn(nothing)) == "ok");
    }
}

TEST_CASE("a huge throttle does not wrap, and keeps no idle gate from ending") {
    const auto infinite = std::numeric_limits<double>::infinity() * 1s;
    for (const taskgate::duration huge : {taskgate::duration{std::chrono::hours::max()},
                                          {infinite},
                                          {std::chrono::nanoseconds::max() - 1h}}) {
        gate limit{1};
        const auto retrying =
            limit.with({.key = "a", .retry = {.attempts = 2}}).spawn(refused_for(huge));
        wait_until([&] { return limit.snapshot().pending.retry == 1; });
        CHECK(stays_unready(retrying));
        CHECK(retrying.cancel());
        CHECK_FALSE(limit.with({.key = "a"}).try_acquire());
        limit.throttle(huge);
        CHECK_FALSE(limit.try_acquire());
    }
}

// Retries of a key.

TEST_CASE("at per_key = 1 a task that waits for its retry keeps its key, and no slot") {
    const gate limit{{.concurrency = 1, .per_key = 1}};
    const auto account = limit.with({.key = "a", .retry = {.attempts = 2, .backoff = 1h}});
    const auto first = account.spawn(failing("busy"));
    auto second = account.spawn(nothing);
    CHECK(outcome(limit.with({.key = "b"}).spawn(nothing)) == "ok");
    CHECK(stays_unready(second));
    first.cancel();
    CHECK(outcome(second) == "ok");
}

TEST_CASE("above per_key = 1 a task that waits for its retry keeps nothing") {
    gate limit{{.per_key = 2}};
    limit.with({.key = "a", .retry = {.attempts = 2, .backoff = 1h}}).post(failing("busy"));
    const blocker both{limit.with({.key = "a"}), 2};
    CHECK(limit.clear_queue() == 1);
}

// adaptive

TEST_CASE("an adaptive limit stays between 1 and its ceiling") {
    gate limit{{.concurrency = 64, .adaptive = true}};
    CHECK(limit.concurrency() < 64);
    limit.set_concurrency(2);
    CHECK(limit.concurrency() <= 2);
    for (int i = 0; i < 20; ++i) CHECK(outcome(limit.spawn(refused_for(1us))) == "429");
    limit.wait_idle();
    CHECK(limit.concurrency() == 1);
    const blocker only{limit};
    CHECK_FALSE(limit.try_acquire());
}

TEST_CASE("an adaptive gate grows while its service keeps up, and backs off when that refuses") {
    const gate root{taskgate::unlimited};
    taskgate::gate_options options{.concurrency = 64, .max_pending = 64, .adaptive = true};
    SUBCASE("as a root") {}
    SUBCASE("as a child") { options.parent = &root; }
    gate client{options};
    mock_service service{64, 1ms};
    const auto patient = client.with({.retry = {.attempts = taskgate::unlimited, .backoff = 0s}});
    const job call = [&] { service.call_or_refuse(1ms); };

    for (const std::size_t at_first = client.concurrency(); client.concurrency() <= at_first;) {
        patient.post(call);
    }
    client.wait_idle();
    service.slots.pause();
    for (int i = 0; i < 8; ++i) patient.post(call);
    wait_until([&] { return client.concurrency() == 1; });
    service.slots.resume();
    client.wait_idle();

    CHECK(client.stats().succeeded == client.stats().submitted);
}

// It only prints the figures of docs/adaptive.md.
TEST_CASE("measure: an adaptive gate beside fixed limits" * doctest::skip()) {
    for (const bool refuses : {false, true}) {
        for (const int limit : {15, 16, 20, 30, 256}) {
            mock_service service{16, 5ms};
            const bool is_adaptive = limit == 256;
            gate client{{.concurrency = limit, .max_pending = 64, .adaptive = is_adaptive}};
            const auto patient = client.with({.retry = {.attempts = 1000, .backoff = 0s}});
            const auto call = [&] {
                const auto began = steady_clock::now();
                refuses ? service.call_or_refuse(100ms) : service.call();
                return steady_clock::now() - began;
            };
            const std::chrono::seconds length = is_adaptive ? 10s : 2s;
            const auto end = steady_clock::now() + length;
            std::vector<steady_clock::duration> latencies;
            for (const auto each : patient.stream(counter{}, [&](int /*item*/) { return call(); },
                                                  {.window = 512, .ordered = false})) {
                if (steady_clock::now() >= end) break;
                latencies.push_back(each);
            }
            std::ranges::sort(latencies);
            MESSAGE(std::string{refuses ? "refuses" : "queues"}, ", limit ", limit, ": ",
                    std::ssize(latencies) / length.count(), " a second, median ",
                    latencies.at(latencies.size() / 2) / 1.0ms, " ms");
        }
    }
}
