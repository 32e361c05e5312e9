// Processes that make life hard for a library.

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>

#include <taskgate/observers.hpp>

#include "eventually.hpp"
#include "own_process.hpp"
#include "soak/soak.hpp"
#include "system.hpp"
#include "tour.hpp"

using namespace stress;
using namespace support;

namespace {

void do_everything(std::uint64_t seed) {
    play_every_scene();
    soak({.tasks = sanitized ? 5'000U : 30'000U, .seed = seed});
    gate limit{sanitized ? 50 : 200};
    check_all_slots_work(limit, static_cast<int>(limit.concurrency()));
}

/// Does `action` take at least `span`? One that takes far longer is ended by the watchdog.
bool lasts(steady_clock::duration span, const job& action) {
    const steady_clock::time_point start = steady_clock::now();
    action();
    return steady_clock::now() - start >= span;
}

void check_that_waits_last_as_asked() {
    constexpr auto span = 5ms;
    gate limit{1};
    limit.pause();
    const taskgate::future<void> queued = limit.spawn(nothing);
    CHECK(lasts(span, [&] { queued.wait_for(span); }));
    CHECK(lasts(span, [&] { queued.wait_until(steady_clock::now() + span); }));
    CHECK(lasts(span, [&] { limit.wait_idle_for(span); }));
    CHECK(lasts(span, [&] { CHECK(!limit.try_acquire_for(span)); }));
    CHECK(lasts(span, [&] { limit.with({.start_within = span}).spawn(never).wait(); }));

    limit.resume();
    CHECK(lasts(span, [&] { limit.with({.timeout = span}).spawn(until_stopped).wait(); }));
    CHECK(lasts(span, [&] { limit.with({.retry = {2, span}}).spawn(failing("again")).wait(); }));
    limit.set_rate({.starts = 1, .per = span});
    CHECK(lasts(span, [&] { limit.for_each(numbers(2), twice); }));
}

#ifdef TASKGATE_TEST_THREAD_SANITIZED
constexpr int depth = 2'000;  // g++'s ThreadSanitizer crashes beyond 65,536 frames on one thread
#else
constexpr int depth = sanitized ? 20'000 : 200'000;
#endif

int descend_by_spawn(const gate& limit, int levels) {
    if (levels == 0) return 0;
    return limit.spawn(descend_by_spawn, std::cref(limit), levels - 1).get() + 1;
}

void descend_by_groups(const gate& limit, int levels) {
    if (levels == 0) throw std::runtime_error{"the bottom"};
    taskgate::group below{limit};
    below.post(descend_by_groups, std::cref(limit), levels - 1);
    below.wait();
}

}  // namespace

TEST_CASE("everything works in a process that is pinned to one core") {
    in_own_process([] {
        pin_to_one_cpu();
        do_everything(1);
    });
}

TEST_CASE("everything works when the host allows oneTBB one thread") {
    in_own_process([] {
        const tbb::global_control serial{tbb::global_control::max_allowed_parallelism, 1};
        do_everything(2);
    });
}

TEST_CASE("everything works from inside parallel_for, even as the library's first use") {
    in_own_process([] {
        const gate shared{2};
        gauge running;
        tbb::parallel_for(0, 8, [&](int /*each*/) {
            play_every_scene();
            shared.for_each(numbers(8), [&](int /*item*/) {
                running.add(1);
                tbb::parallel_for(0, 8, twice);
                running.add(-1);
            });
        });
        REQUIRE(running.peak() <= 2);
        REQUIRE(shared.stats().succeeded == 64);
    });
}

TEST_CASE("everything works, and no wait is cut short, while signals keep arriving") {
    const signal_storm storm;
    do_everything(3);
    check_that_waits_last_as_asked();
}

TEST_CASE("a wall clock that jumps by days neither shortens nor lengthens any wait") {
    const auto before = std::chrono::system_clock::now();
    wall_clock_error = 48h;
    REQUIRE(std::chrono::system_clock::now() - before >= 47h);
    {
        const std::jthread jumps{[](std::stop_token stop) {
            for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
                wall_clock_error = -wall_clock_error.load();
            }
        }};
        do_everything(4);
        check_that_waits_last_as_asked();
    }
    wall_clock_error = 0s;
}

TEST_CASE("a progress bar is redrawn though the wall clock is set back during its interval") {
    const owned_file output{std::tmpfile()};
    REQUIRE(output != nullptr);
    wall_clock_error = 48h;  // to the kernel, a deadline on the wall clock is now two days late
    {
        const auto bar = std::make_shared<taskgate::progress_bar>(
            taskgate::progress_options{.out = output.get(), .interval = 1ms});
        const gate limit{{.concurrency = 1, .observer = bar}};
        limit.submit(nothing).get();
        CHECK(eventually([&] { return std::ftell(output.get()) > 0; }));
    }
    wall_clock_error = 0s;
}

TEST_CASE("a recursion of spawn and get may be far deeper than one stack") {
    for (const int slots : {1, 4}) {
        const gate limit{slots};
        CHECK(descend_by_spawn(limit, depth) == depth);
    }
}

TEST_CASE("a recursion of groups may be far deeper than one stack, and a failure comes up") {
    const gate limit{1};
    CHECK(outcome_of([&] { descend_by_groups(limit, depth / 4); }) == "the bottom");
}
