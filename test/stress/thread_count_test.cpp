// How many threads a gate uses: few for slow user code, and as many as unlimited tasks need.

#include <cstdint>

#include <taskgate/observer.hpp>

#include "process.hpp"
#include "support.hpp"

using namespace stress;
using namespace support;

namespace {

/// User code that is stuck until it is freed, as behind a stalled log.
class bottleneck final : public taskgate::observer {
public:
    enum class place : std::uint8_t { on_error, on_start, on_end, callable, result };
    static constexpr std::array places{place::on_error, place::on_start, place::on_end,
                                       place::callable, place::result};

    explicit bottleneck(place where) : where_{where} {}

    void on_start(const taskgate::task_event& /*task*/) override { pass(place::on_start); }
    void on_end(const taskgate::task_event& /*task*/, taskgate::outcome /*result*/) override {
        pass(place::on_end);
    }

    /// The calling thread is not held up, since it destroys a task that is refused.
    void pass(place here) {
        if (here != where_ || std::this_thread::get_id() == producer_) return;
        inside.add(1);
        freed.wait();
        inside.add(-1);
    }

    /// Sends a task that comes to this place. False if the gate refuses it.
    bool try_send(const gate& limit) {
        const auto guard = [this](place here) { return on_destruction([=, this] { pass(here); }); };
        if (where_ == place::on_error) return limit.try_post(failing("the backend is down"));
        if (where_ == place::callable) return limit.try_post(owning(guard(place::callable)));
        // The future goes first, so that the result is left to the gate.
        const auto dropped = std::make_shared<latch>();
        const bool is_accepted =
            limit.try_spawn([=] { return dropped->wait(), guard(place::result); }).has_value();
        dropped->count_down();
        return is_accepted;
    }

    gauge inside;
    latch freed;

private:
    place where_;
    std::thread::id producer_ = std::this_thread::get_id();
};

/// Calls `check(gate&, bottleneck&)` for each place, on a bounded and an unlimited gate.
void with_each_bottleneck(taskgate::bound max_pending,
                          const std::function<void(gate&, bottleneck&)>& check) {
    for (const taskgate::bound slots : {taskgate::bound{4}, taskgate::bound{taskgate::unlimited}}) {
        for (const bottleneck::place where : bottleneck::places) {
            INFO("slots ", slots.value(), ", place ", static_cast<int>(where));
            const auto stuck = std::make_shared<bottleneck>(where);
            const bool observes =
                where == bottleneck::place::on_start || where == bottleneck::place::on_end;
            gate limit{
                {.concurrency = slots,
                 .max_pending = max_pending,
                 .on_error = [&](auto /*error*/) { stuck->pass(bottleneck::place::on_error); },
                 .observer = observes ? stuck : nullptr}};
            check(limit, *stuck);
            stuck->freed.count_down();
        }
    }
}

/// Far below the number of tasks, with room for a slow machine.
long a_few_threads() { return 24 + 3 * static_cast<long>(taskgate::available_cpus()); }

/// Keeps a gate's threads runnable until it is destroyed.
class computation {
public:
    computation(const gate& limit, std::size_t tasks) : limit_{limit} {
        for (std::size_t i = 0; i < tasks; ++i) {
            limit.post([this] {
                for (++started; !is_over_;) std::this_thread::yield();
            });
        }
    }
    computation(const computation&) = delete;
    computation& operator=(const computation&) = delete;
    ~computation() {
        is_over_ = true;
        limit_.wait_idle();
    }

    std::atomic<std::size_t> started{0};

private:
    const gate& limit_;
    std::atomic<bool> is_over_{false};
};

}  // namespace

TEST_CASE("a stuck on_error, observer or destructor holds a few threads at most") {
    with_each_bottleneck(taskgate::unlimited, [](gate& limit, bottleneck& stuck) {
        limit.pause();
        for (long i = 0; i < 8 * a_few_threads(); ++i) stuck.try_send(limit);
        limit.resume();
        wait_until([&] { return stuck.inside.level() > 0; });
        CHECK(!limit.wait_idle_for(40ms));
        CHECK(stuck.inside.peak() <= a_few_threads());
    });
}

TEST_CASE("with max_pending, a stuck on_error, observer or destructor stops the producer") {
    constexpr long queue_length = 8;
    with_each_bottleneck(queue_length, [](gate& limit, bottleneck& stuck) {
        const long most = queue_length + a_few_threads();
        bool is_refused = false;
        // A burst may get ahead of the gate's finding that its threads are stuck.
        while (!is_refused && static_cast<long>(limit.stats().submitted) < 8 * most) {
            is_refused = !stuck.try_send(limit);
            std::this_thread::sleep_for(1ms);
        }
        CHECK(is_refused);
        CHECK(stuck.inside.peak() <= a_few_threads());
    });
}

TEST_CASE("a stuck on_error that hears of expiries holds a few threads, and timeouts still fire") {
    bottleneck stuck{bottleneck::place::on_error};
    gate limit{{.concurrency = 1,
                .on_error = [&](auto /*error*/) { stuck.pass(bottleneck::place::on_error); }}};
    latch started;
    taskgate::future<void> timed = limit.with({.timeout = 40ms}).spawn(stoppable(started));
    started.wait();
    for (long i = 0; i < 8 * a_few_threads(); ++i) limit.with({.start_within = 5ms}).post(nothing);
    CHECK(becomes_ready(timed));
    CHECK(stuck.inside.peak() <= a_few_threads());
    stuck.freed.count_down();
}

TEST_CASE("max_threads also bounds the threads in a stuck on_error") {
    bottleneck stuck{bottleneck::place::on_error};
    const gate limit{{.concurrency = 2, .max_threads = 2, .on_error = [&](auto /*error*/) {
                          stuck.pass(bottleneck::place::on_error);
                      }}};
    for (int i = 0; i < 50; ++i) stuck.try_send(limit);
    wait_until([&] { return stuck.inside.level() == 2; });
    CHECK(!limit.wait_idle_for(15ms));
    CHECK(stuck.inside.peak() == 2);
    stuck.freed.count_down();
}

TEST_CASE("an unlimited gate starts a task for which stuck destructors wait") {
    const gate limit{taskgate::unlimited};
    bottleneck stuck{bottleneck::place::callable};
    for (int i = 0; i < 5; ++i) stuck.try_send(limit);
    CHECK(becomes_ready(limit.spawn(nothing)));
    stuck.freed.count_down();
    limit.wait_idle();
}

TEST_CASE("an unlimited gate starts tasks behind computing ones") {
    const gate limit{taskgate::unlimited};
    const computation busy{limit, taskgate::available_cpus() + 1};
    CHECK(becomes_ready(limit.spawn(nothing)));
}

TEST_CASE("an unlimited gate neither expires nor refuses a task for want of a thread") {
    const gate limit{{.max_pending = 1}};
    const auto check_that_tasks_start_now = [&] {
        for (int i = 0; i < 3; ++i) {
            CHECK(outcome(limit.with({.start_within = 0s}).spawn(nothing)) == "ok");
        }
        for (int i = 0; i < 20; ++i) CHECK(limit.try_post(nothing));
    };
    const std::size_t cpus = taskgate::available_cpus();
    SUBCASE("when it has no thread") { check_that_tasks_start_now(); }
    SUBCASE("behind blocked tasks") {
        const blocker asleep{limit, static_cast<int>(cpus)};
        check_that_tasks_start_now();
    }
    SUBCASE("behind computing tasks") {
        const computation busy{limit, cpus};
        wait_until([&] { return busy.started == cpus; });
        check_that_tasks_start_now();
    }
}

TEST_CASE("an unlimited gate does expire a task when max_threads leaves it no thread") {
    const gate limit{{.max_threads = 2}};
    const blocker asleep{limit, 2};
    CHECK(outcome(limit.with({.start_within = 0s}).spawn(never)) == "expired");
}

TEST_CASE("whoever has got the last task's result finds its slot free at once") {
    const gate limit{1};
    for (int i = 0; i < (sanitized ? 500 : 5000); ++i) {
        limit.spawn(nothing).get();
        REQUIRE(limit.try_acquire());
        limit.spawn(nothing).get();
        REQUIRE(outcome(limit.with({.start_within = 0s}).spawn(nothing)) == "ok");
    }
}
