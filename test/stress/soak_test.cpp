// It has no watchdog but the soak's own, since on demand it runs for many minutes.

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include <doctest/doctest.h>

#include "process.hpp"
#include "soak/soak.hpp"

namespace {

template <class Number>
Number setting(const char* name, Number otherwise) {
    const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one
    if (text == nullptr) return otherwise;
    const char* end = text + std::strlen(text);
    Number value{};
    const auto read = std::from_chars(text, end, value);
    REQUIRE_MESSAGE((read.ec == std::errc{} && read.ptr == end), doctest::String{name},
                    " must be a whole number");
    return value;
}

/// By how much the lowest late sample exceeds the highest early one. A leak does that, and a burst
/// does not.
long growth(const char* what, std::span<const long> samples) {
    const auto [early_low, early_high] = std::ranges::minmax(samples.first(samples.size() / 3));
    const auto [late_low, late_high] = std::ranges::minmax(samples.last(samples.size() / 3));
    std::printf("%s: %ld to %ld in the first third, %ld to %ld in the last\n", what, early_low,
                early_high, late_low, late_high);
    return late_low - early_high;
}

}  // namespace

TEST_CASE("a random mix of every verb and policy keeps every promise, in flat memory and threads") {
    std::vector<long> kilobytes;
    std::vector<long> threads;
    const stress::soak_options options{
        .tasks = setting<std::uint64_t>("SOAK_TASKS", stress::measures_memory ? 200'000 : 40'000),
        .seed = setting<std::uint64_t>("SOAK_SEED", 1),
        .threads = setting("SOAK_THREADS", 4),
        .rounds = 30,
        .after_round = [&] {
            kilobytes.push_back(stress::resident_kilobytes());
            threads.push_back(stress::thread_count());
        }};
    std::printf("SOAK_SEED=%" PRIu64 " SOAK_THREADS=%d\n", options.seed, options.threads);
    std::fflush(stdout);

    std::optional<stress::signal_storm> storm;
    if (setting("SOAK_SIGNALS", 0) != 0) storm.emplace();
    const stress::soak_totals totals = stress::soak(options);

    std::printf("%" PRIu64 " tasks, %" PRIu64 " gates\n", totals.tasks, totals.gates);
    const long more_kilobytes = growth("resident kB", kilobytes);
    if (stress::measures_memory) CHECK(more_kilobytes < 4096);
    CHECK(growth("threads", threads) < 16);
}
