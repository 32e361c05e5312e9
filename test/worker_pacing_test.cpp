// How many workers a scheduler asks for. The tests play the workers and the clock.

#include "engine/scheduler/worker_pacing.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <doctest/doctest.h>

namespace {

using taskgate::detail::microsecond;
using taskgate::detail::millisecond;
using taskgate::detail::nanoseconds;
using taskgate::detail::spare_threads;
using taskgate::detail::worker_pacing;

constexpr std::uint64_t long_queue = 100'000;
constexpr worker_pacing::bounds limit_of_64{.most = 64, .cpus = 4, .assured = 64};
constexpr worker_pacing::bounds no_limit{.most = 1024, .cpus = 4, .assured = 4};

/// A scheduler whose queue never runs dry.
struct paced_scheduler {
    explicit paced_scheduler(const worker_pacing::bounds& limits) { pacing.configure(limits); }

    void start_task() {
        if (pacing.started(last_start)) pacing.sample(time);
    }
    void start_tasks(int count, nanoseconds apart) {
        for (; count > 0; --count) time += apart, start_task();
    }

    /// Summons one round of workers, and has each start a task. Returns how many.
    std::size_t summon(std::uint64_t startable = long_queue) {
        const std::size_t count = pacing.shortfall(startable);
        for (std::size_t i = 0; i < count; ++i) {
            pacing.summoned();
            pacing.ends_search();
            start_tasks(1, 20 * microsecond);
        }
        return count;
    }
    std::size_t summon_all() {
        while (summon() > 0) continue;
        return pacing.workers();
    }

    /// Checks each millisecond, and finds every worker computing or else every one blocked.
    std::size_t workers_after(nanoseconds span, bool do_compute) {
        for (const nanoseconds end = time + span; summon_all(), time < end;) {
            pacing.check(time += millisecond);
            const std::size_t asked = std::min(pacing.workers(), 2 * pacing.limits().cpus);
            if (pacing.is_at_ceiling()) pacing.adapt(asked, do_compute ? asked : 0, time);
        }
        return pacing.workers();
    }

    worker_pacing pacing;
    nanoseconds time = millisecond;
    std::uint64_t last_start = 0;
};

}  // namespace

TEST_CASE("pacing doubles the workers, by a CPU count at most, until the limit is full") {
    paced_scheduler gate{limit_of_64};
    for (const std::size_t expected : {2U, 2U, 4U, 4U}) CHECK(gate.summon() == expected);
    CHECK(gate.summon_all() == 64);
    CHECK(gate.pacing.is_full());
    CHECK(gate.pacing.reach() == 0);
}

TEST_CASE("pacing summons no worker for a task that a searching one will find") {
    paced_scheduler gate{limit_of_64};
    CHECK(gate.pacing.shortfall(0) == 0);
    gate.summon();
    gate.pacing.begins_search();
    CHECK(gate.pacing.shortfall(1) == 0);
    CHECK(gate.pacing.reach() == 63);
    gate.pacing.ends_search();
    CHECK(gate.pacing.shortfall(1) == 1);
    CHECK(gate.pacing.reach() == 62);
}

TEST_CASE("pacing leaves tiny tasks to the worker that started the last") {
    paced_scheduler gate{limit_of_64};
    gate.summon();
    const std::uint64_t of_another_worker = gate.last_start;
    gate.start_tasks(1000, 20);
    CHECK(gate.summon() == 0);
    CHECK(gate.pacing.is_surplus(of_another_worker));
    CHECK(!gate.pacing.is_surplus(gate.last_start));

    SUBCASE("until a check finds it blocked") {
        gate.pacing.check(gate.time += millisecond / 2);
        CHECK(gate.summon() > 0);
    }
    SUBCASE("until tasks get longer") {
        gate.start_tasks(128, 50 * microsecond);
        CHECK(gate.summon() > 0);
    }
    SUBCASE("even after a time without work") {
        gate.pacing.idled(millisecond);
        gate.pacing.check(gate.time += millisecond);
        CHECK(gate.summon() == 0);
    }
}

TEST_CASE("pacing gives tasks that are too short to have blocked a worker for each CPU") {
    paced_scheduler gate{limit_of_64};
    do {
        gate.start_tasks(1000, 700);
    } while (gate.summon() > 0);
    CHECK(gate.pacing.workers() == 4);
    CHECK(!gate.pacing.is_surplus(0));
}

TEST_CASE("pacing makes workers beyond a lowered limit surplus") {
    paced_scheduler gate{limit_of_64};
    gate.summon_all();
    gate.pacing.configure({.most = 63, .cpus = 4, .assured = 63});
    CHECK(gate.pacing.is_surplus(gate.last_start));
    gate.pacing.left();
    CHECK(!gate.pacing.is_surplus(gate.last_start));
}

TEST_CASE("pacing replaces a worker in a callback only once a check has found it there") {
    paced_scheduler gate{limit_of_64};
    gate.summon();
    gate.pacing.begins_callback();
    CHECK(gate.pacing.shortfall(1) == 0);
    gate.pacing.check(gate.time += millisecond);
    CHECK(gate.pacing.shortfall(1) == 1);

    gate.pacing.ends_callback();
    gate.pacing.begins_callback();
    CHECK(gate.pacing.shortfall(1) == 0);
}

TEST_CASE("without a limit, pacing soon has a worker for each blocked task, up to the most") {
    paced_scheduler gate{no_limit};
    CHECK(gate.summon_all() == 4);
    CHECK(gate.pacing.reach() == 1020);
    CHECK(gate.workers_after(50 * millisecond, false) == 1024);
}

TEST_CASE("without a limit, pacing adds no worker while computing tasks keep starting") {
    paced_scheduler gate{no_limit};
    for (int i = 0; i < 20; ++i) {
        CHECK(gate.workers_after(100 * millisecond, true) == 4);
        gate.start_task();
    }
}

TEST_CASE("without a limit, pacing adds a worker every 250 ms while no task starts") {
    paced_scheduler gate{no_limit};
    bool do_compute = true;
    gate.summon_all();
    SUBCASE("behind computing tasks") {}
    SUBCASE("behind slow hooks") { do_compute = false, gate.pacing.set_slow_hooks(spare_threads); }
    for (int i = 0; i < 40; ++i) {
        const std::size_t before = gate.pacing.workers();
        const std::size_t added = gate.workers_after(250 * millisecond, do_compute) - before;
        CHECK((added == 1 || added == 2));
    }
}

TEST_CASE("without a limit, slow callbacks and hooks stop the growth until they end") {
    for (std::size_t callbacks = 0; callbacks <= spare_threads; ++callbacks) {
        paced_scheduler gate{no_limit};
        gate.summon_all();
        for (std::size_t i = 0; i < callbacks; ++i) gate.pacing.begins_callback();
        gate.pacing.set_slow_hooks(spare_threads - callbacks);
        CHECK(gate.workers_after(100 * millisecond, false) == 4);
        CHECK(gate.pacing.reach() == 0);

        for (std::size_t i = 0; i < callbacks; ++i) gate.pacing.ends_callback();
        gate.pacing.set_slow_hooks(0);
        CHECK(gate.workers_after(50 * millisecond, false) == 1024);
    }
}

TEST_CASE("pacing lets a task that would expire have one more worker, within the most") {
    paced_scheduler gate{{.most = 5, .cpus = 4, .assured = 4}};
    gate.summon_all();
    for (int i = 0; i < 2; ++i) {
        gate.pacing.raise_ceiling();
        CHECK(gate.summon_all() == 5);
    }
}

TEST_CASE("pacing starts again from a worker for each CPU once all have gone") {
    paced_scheduler gate{no_limit};
    gate.workers_after(50 * millisecond, false);
    SUBCASE("by leaving") {
        while (gate.pacing.workers() > 0) gate.pacing.left();
        gate.pacing.stop_clock(gate.time);
    }
    SUBCASE("in a fork") { gate.pacing.forget_workers(); }
    CHECK(gate.summon_all() == 4);
}
