// The adaptive limit on a fake clock: its rules one by one, then its targets in the simulation.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <ostream>  // MSVC needs it to print a string_view
#include <random>

#include <doctest/doctest.h>

#include "simulation.hpp"

namespace {

using namespace simulation;

constexpr std::int64_t millisecond = 1'000'000;
constexpr std::int64_t second = 1000 * millisecond;

/// Feeds a controller with tasks that end one after another.
struct driver {
    adaptive_limit controller{64};
    std::int64_t now = 0;

    void end(sample::kind result, std::int64_t latency, std::uint64_t in_flight) {
        now += latency;
        controller.record({now - latency, now, in_flight, result});
    }

    /// Succeeds in a millisecond at any load. Returns the highest limit on the way.
    std::uint64_t succeed_for(std::int64_t time, std::uint64_t most_work = ceiling) {
        std::uint64_t highest = 0;
        for (const std::int64_t until = now + time; now < until;) {
            end(sample::kind::succeeded, millisecond, std::min(controller.limit(), most_work));
            highest = std::max(highest, controller.limit());
        }
        return highest;
    }

    void grow_to_ceiling() {
        succeed_for(10 * second);
        while (controller.limit() < 64) succeed_for(millisecond);
    }

    /// Refuses tasks that began together, until only `capacity` of them run.
    void refuse_down_to(std::uint64_t capacity) {
        const std::int64_t start = now;
        for (std::uint64_t running = controller.limit(); running > capacity; --running) {
            controller.record({start, ++now, running, sample::kind::overloaded});
        }
    }
};

}  // namespace

TEST_CASE_FIXTURE(driver, "the limit grows to the ceiling, and follows a new ceiling") {
    CHECK(succeed_for(second) == 64);
    controller.set_ceiling(3);
    CHECK(controller.limit() <= 3);
    CHECK(succeed_for(second) == 3);
    controller.set_ceiling(100);
    CHECK(controller.limit() <= 3);
    CHECK(succeed_for(second) == 100);
}

TEST_CASE_FIXTURE(driver, "a limit that the work does not fill stops growing") {
    const std::uint64_t highest = succeed_for(10 * second, 5);
    CHECK(highest >= 5);
    CHECK(highest <= 20);
}

TEST_CASE_FIXTURE(driver, "failures move nothing, however quick or slow") {
    const std::uint64_t before = controller.limit();
    for (int i = 0; i < 1000; ++i) end(sample::kind::failed, i < 500 ? 1 : second, before);
    CHECK(controller.limit() == before);
}

TEST_CASE_FIXTURE(driver, "refusals set the limit to what ran, for longer after a longer pause") {
    grow_to_ceiling();
    refuse_down_to(40);
    CHECK(controller.limit() == 40);
    SUBCASE("no pause") { CHECK(succeed_for(second) == 64); }
    SUBCASE("a second") {
        now += second;
        CHECK(succeed_for(29 * second) == 40);
        CHECK(succeed_for(3 * second) == 64);
    }
    SUBCASE("a day of idleness") {
        now += 86'400 * second;
        CHECK(succeed_for(second) == 40);
        now += 600 * second;
        CHECK(succeed_for(second) == 64);
    }
}

TEST_CASE_FIXTURE(driver, "an outage halves the limit each round, and delays no recovery") {
    grow_to_ceiling();
    for (const std::uint64_t expected : {32U, 16U, 8U, 4U, 2U, 1U, 1U}) {
        refuse_down_to(0);
        CHECK(controller.limit() == expected);
        now += 10 * second;
    }
    CHECK(succeed_for(second) == 64);
}

TEST_CASE_FIXTURE(driver, "rare timeouts leave the limit alone, and a run of them cuts it") {
    grow_to_ceiling();
    for (int i = 0; i < 20; ++i) {
        const std::uint64_t before = controller.limit();
        end(sample::kind::overloaded, second, before);
        CHECK(controller.limit() == before);
        succeed_for(50 * millisecond);
    }
    for (int i = 0; i < 70; ++i) end(sample::kind::overloaded, second, controller.limit());
    CHECK(controller.limit() == 1);
}

TEST_CASE("the limit stays between 1 and the ceiling whatever it is told") {
    using time = std::numeric_limits<std::int64_t>;
    constexpr std::array<std::int64_t, 6> times{time::min(), -1, 0, 1, second, time::max()};
    constexpr std::array<std::uint64_t, 6> counts{0, 1, 2, 7, 1000, UINT64_MAX};
    std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): reproducible
    const auto any = [&](const auto& values) { return values[random() % values.size()]; };
    for (int round = 0; round < 200; ++round) {
        std::uint64_t most = any(counts);
        adaptive_limit controller{most};
        sample next{0, second, UINT64_MAX, sample::kind::succeeded};
        bool in_range = true;
        for (int i = 0; i < 2000; ++i) {
            if (random() % 500 == 0) controller.set_ceiling(most = any(counts));
            if (random() % 50 == 0) {
                next = {any(times), any(times), any(counts),
                        static_cast<sample::kind>(random() % 3)};
            }
            controller.record(next);
            in_range &=
                controller.limit() >= 1 && controller.limit() <= std::max<std::uint64_t>(most, 1);
        }
        REQUIRE(in_range);
    }
}

TEST_CASE("the simulated service obeys Little's law") {
    const scene steady{"", {{200, 10}}};
    for (const std::uint64_t limit : {5U, 10U, 30U}) {
        const outcome seen = simulate(steady, fixed_limit{limit}, 1);
        const double served = std::min(static_cast<double>(limit), 10.0);
        CHECK(seen.successes == doctest::Approx(200 * served).epsilon(0.02));
        CHECK(seen.latency == doctest::Approx(static_cast<double>(limit) / served).epsilon(0.02));
    }
}

TEST_CASE("the limit gets 90% of the best fixed limit's throughput at twice the latency or less") {
    constexpr unsigned seed = 2001;
    for (const scene& each : main_scenes(reference_service)) {
        CAPTURE(each.name);
        const outcome seen = simulate(each, adaptive_limit{ceiling}, seed);
        const double best = best_fixed_successes(each, seed, 2);
        REQUIRE(best > 0);
        CHECK(seen.successes / best >= least_throughput);
        CHECK(seen.latency <= most_latency);
    }
}
