// Threads, and living beside the host's own use of oneTBB.

#include <array>

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "stderr_of.hpp"
#include "support.hpp"
#include "system.hpp"

using namespace support;

namespace {

// ThreadSanitizer cannot see the ordering in a oneTBB that was built without it, so it takes any
// call of an algorithm for a race.
#ifdef TASKGATE_TEST_THREAD_SANITIZED
constexpr bool algorithms_look_racy = true;
#else
constexpr bool algorithms_look_racy = false;
#endif

tbb::task_arena& callers_arena() {
    static tbb::task_arena arena;
    return arena;
}

int cores() { return static_cast<int>(std::max(1U, std::thread::hardware_concurrency())); }

int parallel_count(int count) {
    std::atomic<int> counted{0};
    tbb::parallel_for(0, count, [&](int /*index*/) { ++counted; });
    return counted;
}

}  // namespace

taskgate::gate_options support::either_way(taskgate::gate_options options) {
    SUBCASE("on the library's threads") {}
    SUBCASE("on the caller's arena") { options.arena = &callers_arena(); }
    return options;
}

// First, because oneTBB warns only once in a process.
TEST_CASE("a limit far above the core count makes oneTBB print no warning") {
    CHECK(stderr_of([] {
              gate limit{4 * cores()};
              check_all_slots_work(limit, 4 * cores());
              gate on_arena{{.concurrency = 4 * cores(), .arena = &callers_arena()}};
              for (int i = 0; i < 100; ++i) on_arena.post(nothing);
          }).empty());
}

TEST_CASE("idle threads leave, and the gate works again afterwards") {
    static std::atomic<int> threads{0};
    const int burst = 2 * cores() + 50;
    gate limit{burst};
    latch all{burst};
    for (int i = 0; i < burst; ++i) {
        limit.post([&all] {
            thread_local const auto counted = (++threads, on_destruction([] { --threads; }));
            all.arrive_and_wait();
        });
    }
    all.wait();
    CHECK(threads == burst);
    wait_until([] { return threads <= 1; });
    check_all_slots_work(limit, burst);
}

TEST_CASE("an idle gate uses no CPU, even with work that waits for a distant time") {
    gate idle{8};
    check_all_slots_work(idle, 8);
    gate throttled{{.rate = {.starts = 1, .per = 1h}}};
    throttled.submit(nothing).get();
    const auto waiting = throttled.with({.start_within = 30min}).spawn(never);

    // Threads may spin briefly or be leaving, so one quiet spell is enough.
    wait_until([] { return process_stays_quiet(200ms); });
    CHECK(waiting.cancel());
}

TEST_CASE("the default on_error writes the gate's name and the cause to stderr, and goes on") {
    gate limit{{.concurrency = 1, .name = "uploads"}};
    const std::string text = stderr_of([&] {
        limit.post(failing("disk %s full"));
        limit.post(job{[] { throw 42; }});
        limit.wait_idle();
    });
    CHECK(text.find("uploads") != std::string::npos);
    CHECK(text.find("disk %s full") != std::string::npos);
    CHECK(std::count(text.begin(), text.end(), '\n') == 2);
    CHECK(outcome(limit.submit(nothing)) == "ok");
}

TEST_CASE("an on_error that throws costs neither the process nor a slot") {
    std::atomic<int> heard{0};
    gate limit{{.concurrency = 2, .on_error = [&](const std::exception_ptr& error) {
                    ++heard;
                    std::rethrow_exception(error);
                }}};
    stderr_of([&] {
        for (int i = 0; i < 5; ++i) limit.post(failing("boom"));
        limit.wait_idle();
    });
    CHECK(heard == 5);
    check_all_slots_work(limit, 2);
}

TEST_CASE("tasks run inside an arena and may call oneTBB's algorithms" *
          doctest::skip(algorithms_look_racy)) {
    gate limit{either_way({.concurrency = 3})};
    CHECK(limit.submit(tbb::this_task_arena::current_thread_index).get() >= 0);
    CHECK(limit.map(std::vector{100, 2000, 300}, parallel_count) == std::vector{100, 2000, 300});
}

TEST_CASE("the body of a oneTBB algorithm may submit to a gate" *
          doctest::skip(algorithms_look_racy)) {
    std::atomic<int> ran{0};
    gate limit{2};
    tbb::parallel_for(0, 200, [&](int /*index*/) { limit.post(counting(ran)); });
    limit.wait_idle();
    CHECK(ran == 200);
}

TEST_CASE("blocked tasks take neither workers nor settings from the host's oneTBB" *
          doctest::skip(algorithms_look_racy)) {
    const auto parallelism = [] {
        return tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
    };
    const std::size_t before = parallelism();
    gate limit{4 * cores()};
    const blocker busy{limit, 4 * cores()};

    const auto ran_on_a_worker = std::make_shared<latch>();
    callers_arena().enqueue([ran_on_a_worker] { ran_on_a_worker->count_down(); });
    ran_on_a_worker->wait();
    CHECK(parallel_count(1000) == 1000);
    CHECK(parallelism() == before);
}

TEST_CASE("the host's limit on oneTBB's workers does not bind a gate") {
    const tbb::global_control serial{tbb::global_control::max_allowed_parallelism, 1};
    gate limit{8};
    check_all_slots_work(limit, 8);
}

TEST_CASE("with .arena, tasks run in that arena and its workers bound the concurrency") {
    tbb::task_arena single{1, 0};
    gauge running;
    gate limit{{.concurrency = 8, .arena = &single}};
    CHECK(limit.submit(tbb::this_task_arena::max_concurrency).get() == 1);
    for (int i = 0; i < 200; ++i) limit.post(running.visitor());
    limit.wait_idle();
    CHECK(running.peak() == 1);
}

TEST_CASE("two gates share one arena, which may be destroyed right after them") {
    std::atomic<int> ran{0};
    for (int round = 0; round < 20; ++round) {
        tbb::task_arena arena;
        const gate first{{.concurrency = 1, .arena = &arena}};
        const gate second{{.arena = &arena}};
        for (int i = 0; i < 10; ++i) (i % 2 == 0 ? first : second).post(counting(ran));
    }
    CHECK(ran == 200);
}

TEST_CASE("with .arena, other work gets the worker although tiny tasks never stop" *
          doctest::skip(algorithms_look_racy)) {
    tbb::task_arena single{1, 0};
    std::atomic<bool> other_work_ran = false;
    job again;
    gate tiny{{.concurrency = 1, .arena = &single}};
    again = [&] {
        if (!other_work_ran) tiny.post(std::cref(again));
    };
    for (int i = 0; i < 5000; ++i) tiny.post(std::cref(again));
    tiny.submit(nothing).get();
    single.enqueue([&] { other_work_ran = true; });
    tiny.wait_idle();
    CHECK(other_work_ran);
}

TEST_CASE("tasks that block after a run of tiny ones get a thread each, of any kind") {
    constexpr int slots = 3;
    const tbb::global_control enough{tbb::global_control::max_allowed_parallelism, slots + 1};
    tbb::task_arena arena{slots, 0};
    taskgate::gate_options options{.concurrency = slots};
    SUBCASE("cached") {}
    SUBCASE("own") { options.threads.emplace(); }
    SUBCASE("an arena's") { options.arena = &arena; }

    latch all{slots};
    gate limit{options};
    limit.pause();
    for (int i = 0; i < 20'000; ++i) limit.post([] {});
    for (int i = 0; i < slots; ++i) limit.post(all.meeting());
    limit.resume();
    limit.wait_idle();
    CHECK(limit.stats().succeeded == 20'000 + slots);
}

TEST_CASE("an unlimited gate adds threads for tasks that block") {
    gate limit{taskgate::unlimited};
    check_all_slots_work(limit, cores() + 40);
}

TEST_CASE("an unlimited gate does not start a thread for each task that computes") {
    gauge running;
    gate limit{taskgate::unlimited};
    const int tasks = 200 * cores();
    const job compute = [&] {
        running.add(1);
        for (std::atomic<int> spins{0}; spins < scaled(20'000);) ++spins;
        running.add(-1);
    };
    for (int i = 0; i < tasks; ++i) limit.post(compute);
    limit.wait_idle();
    CHECK(running.peak() < tasks / 8);
}

TEST_CASE("max_threads bounds the tasks that run, and the rest follow") {
    gate limit{{.max_threads = 3}};
    blocker busy{limit, 3};
    auto fourth = limit.submit(nothing);
    CHECK(stays_unready(fourth));
    busy.release();
    CHECK(outcome(fourth) == "ok");
}
