// The system refuses memory and threads: first one request at a time, then for real.

#include <new>
#include <system_error>

#include <sys/resource.h>
#include <sys/syscall.h>

#include "own_process.hpp"
#include "tour.hpp"

using namespace stress;
using namespace support;

namespace {

constexpr int nothing_was_refused = completed + 1;

/// Calls `trial` with 1, 2, ... until it says that nothing was refused. Returns how many were.
int for_every_n(const std::function<bool(int)>& trial) {
    int n = 1;
    while (trial(n)) ++n;
    return n - 1;
}

/// As `for_every_n`, and each trial is the first use of the library in its process.
int for_every_n_from_cold(const std::function<bool(int)>& trial) {
    return for_every_n([&](int n) {
        const int status = status_in_own_process(n, [&](int given) {
            if (!trial(given)) exit_with(nothing_was_refused);
        });
        INFO("n = ", n);
        REQUIRE((status == completed || status == nothing_was_refused));
        return status == completed;
    });
}

void fail_each_allocation(long length) {
    play_every_scene();
    int trials = 0;
    for (const scene& each : scenes()) {
        trials += for_every_n([&](int n) {
            INFO(std::string{each.name}, ", n = ", n);
            return play_despite(each, memory_shortage, n, length);
        });
    }
    CHECK(trials > 100);
}

bool fail_at_first_use(shortage& lacking, int n, long length) {
    const bool was_refused = play_despite(scenes().front(), lacking, n, length);
    play_every_scene();
    return was_refused;
}

/// Lowers a limit of this process, until it is destroyed.
class cap {
public:
    cap(decltype(RLIMIT_AS) resource, long most) : resource_{resource} {
        REQUIRE(getrlimit(resource, &before_) == 0);
        const rlimit lowered{static_cast<rlim_t>(most), before_.rlim_max};
        REQUIRE(setrlimit(resource, &lowered) == 0);
    }
    cap(const cap&) = delete;
    cap& operator=(const cap&) = delete;
    ~cap() { setrlimit(resource_, &before_); }

private:
    decltype(RLIMIT_AS) resource_;
    rlimit before_{};
};

/// The kernel refuses this process any further thread, until this is destroyed.
class no_more_threads {
public:
    no_more_threads() {
        // The limit does not bind root. The saved id is the way back.
        if (is_root_) REQUIRE(setresuid(nobody, nobody, 0) == 0);
        REQUIRE_THROWS_AS(std::jthread{nothing}, std::system_error);
    }
    no_more_threads(const no_more_threads&) = delete;
    no_more_threads& operator=(const no_more_threads&) = delete;
    ~no_more_threads() {
        // On this thread only: glibc's own waits for ever for a thread whose creation is failing.
        if (is_root_) insist(syscall(SYS_setresuid, 0, 0, 0) == 0, "root can come back");
    }

private:
    static constexpr uid_t nobody = 65534;
    bool is_root_ = getuid() == 0;
    cap threads_{RLIMIT_NPROC, 0};
};

}  // namespace

TEST_CASE("when any one allocation fails, no task is lost and nothing leaks") {
    fail_each_allocation(1);
}

TEST_CASE("when every allocation from any one on fails, no task is lost and nothing leaks") {
    fail_each_allocation(shortage::for_good);
}

TEST_CASE("an allocation may fail while the library sets itself up") {
    CHECK(for_every_n_from_cold([](int n) { return fail_at_first_use(memory_shortage, n, 1); }) >
          0);
}

TEST_CASE("when the library's first threads cannot start, the caller is told and may try again") {
    CHECK(for_every_n_from_cold([](int n) {
              return fail_at_first_use(thread_shortage, n, shortage::for_good);
          }) >= 2);
}

TEST_CASE("every verb copes when any one thread cannot start") {
    const std::span<const scene> all = scenes();
    for (int scene_number = 0; scene_number < std::ssize(all); ++scene_number) {
        // The timer, a first thread, and one more.
        for (int n = 1; n <= 3; ++n) {
            const int status = status_in_own_process(4 * scene_number + n, [&](int given) {
                play_despite(all[static_cast<std::size_t>(given / 4)], thread_shortage, given % 4,
                             1);
            });
            INFO(std::string{all[static_cast<std::size_t>(scene_number)].name}, ", n = ", n);
            CHECK(status == completed);
        }
    }
}

TEST_CASE("tasks that wait for each other still meet when any few threads cannot start") {
    constexpr int tasks = 6;
    const int trials = for_every_n_from_cold([](int n) {
        latch all{tasks};
        gate limit{tasks};
        thread_shortage.begin(n, 2);
        for (int accepted = 0; accepted < tasks;) {
            accepted += outcome_of([&] { limit.post(all.meeting()); }) == "ok" ? 1 : 0;
        }
        limit.wait_idle();
        insist(limit.stats().succeeded == tasks, "each accepted task runs once, and no other");
        return thread_shortage.end();
    });
    CHECK(trials >= tasks);
}

TEST_CASE("under a real cap on threads, a first task is refused with the cause") {
    in_own_process([] {
        gate limit{4};
        {
            const no_more_threads capped;
            const std::string said = outcome_of([&] { limit.post(never); });
            REQUIRE(said.starts_with("taskgate: cannot start a thread"));
        }
        check_all_slots_work(limit, 4);
        REQUIRE(limit.stats().submitted == 4);
    });
}

TEST_CASE("under a real cap on threads, tasks share those there are until it is lifted") {
    in_own_process([] {
        constexpr int slots = 32;
        gate limit{slots};
        gate keeps_the_threads{1};
        keeps_the_threads.pause();
        keeps_the_threads.post(nothing);
        latch all{slots};
        {
            const no_more_threads capped;
            std::atomic<int> ran{0};
            for (int i = 0; i < 1000; ++i) limit.post(counting(ran));
            limit.wait_idle();
            REQUIRE(ran == 1000);
            for (int i = 0; i < slots; ++i) limit.post(all.meeting());
            REQUIRE(!limit.wait_idle_for(30ms));
        }
        limit.wait_idle();
    });
}

TEST_CASE("without a timer to check on them, tiny tasks keep no worker from those that block") {
    in_own_process([] {
        constexpr int slots = 3;
        latch all{slots};
        thread_shortage.begin(1, 1);
        gate limit{{.concurrency = slots, .threads = taskgate::thread_options{}}};
        REQUIRE(thread_shortage.end());
        thread_shortage.begin(1, shortage::for_good);
        limit.pause();
        for (int i = 0; i < 20'000; ++i) limit.post([] {});
        for (int i = 0; i < slots; ++i) limit.post(all.meeting());
        limit.resume();
        limit.wait_idle();
        thread_shortage.end();
        REQUIRE(limit.stats().succeeded == 20'000 + slots);
    });
}

TEST_CASE("a result needs no second thread to reach the next task") {
    in_own_process([] {
        gate limit{1};
        limit.pause();
        std::shared_future<int> last = limit.submit([] { return 0; }).share();
        thread_shortage.begin(1, shortage::for_good);
        for (int i = 0; i < 1000; ++i)
            last = limit.submit([last] { return last.get() + 1; }).share();
        limit.resume();
        REQUIRE(last.get() == 1000);
        thread_shortage.end();
    });
}

// A sanitizer reserves terabytes at its start, and aborts when it cannot map more.
#ifndef TASKGATE_TEST_SANITIZED
TEST_CASE("under a real cap on address space, the caller is told and what was accepted runs") {
    const auto fill_the_queue = [](int spare_megabytes) {
        std::atomic<int> ran{0};
        int accepted = 0;
        gate limit{16};
        {
            const cap space{RLIMIT_AS, (mapped_kilobytes() + 1024L * spare_megabytes) * 1024};
            limit.pause();
            try {
                const std::array<char, 1000> ballast{};
                for (;; ++accepted) limit.post([&ran, ballast] { ran += 1 + ballast[0]; });
            } catch (const std::bad_alloc&) {  // Ignored: this ends the loop
            } catch (
                const std::system_error&) {  // Ignored: no memory for a stack also ends the loop
            }
            limit.resume();
            limit.wait_idle();
        }
        REQUIRE(ran == accepted);
        REQUIRE((accepted > 0 || spare_megabytes < 64));
        play_every_scene();
    };
    for (const int spare_megabytes : {0, 1, 4, 12, 20, 28, 64}) {
        INFO(spare_megabytes, " MB");
        CHECK(status_in_own_process(spare_megabytes, fill_the_queue) == completed);
    }
}
#endif
