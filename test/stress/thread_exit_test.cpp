// Tasks that end their thread, by `pthread_exit` or `pthread_cancel`.

#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include "own_process.hpp"

using namespace stress;
using namespace support;

#ifdef __GLIBC__

namespace {

// The C library unwinds a cancelled thread behind AddressSanitizer's back, which then takes new
// frames for the dead ones whose marks are left on the stack.
#ifdef TASKGATE_TEST_ADDRESS_SANITIZED
constexpr bool can_cancel_threads = false;
#else
constexpr bool can_cancel_threads = true;
#endif

constexpr const char* thread_ended =
    "taskgate: the task called pthread_exit, or its thread was cancelled";

void cancel_this_thread() { pthread_cancel(pthread_self()); }

/// Calls `check(gate&, ending)` for each way to end a thread, on shared and on own threads.
void with_each_ending(const std::function<void(gate&, const job&)>& check) {
    const std::vector<job> endings{
        [] { pthread_exit(nullptr); },
        [] { cancel_this_thread(), pthread_testcancel(); },
        cancel_this_thread,
    };
    in_own_process([&] {
        for (const job& ending : endings) {
            gate shared{1};
            gate own{{.concurrency = 1, .threads = taskgate::thread_options{}}};
            for (gate* limit : {&shared, &own}) {
                check(*limit, ending);
                CHECK(outcome(limit->spawn(pthread_testcancel)) == "ok");
            }
        }
    });
}

}  // namespace

TEST_CASE("a task that ends its thread fails, is unwound and is not retried" *
          doctest::skip(!can_cancel_threads)) {
    with_each_ending([](gate& limit, const job& ending) {
        journal events;
        const job task = [&] {
            const std::shared_ptr<void> local = on_destruction(events.writer("unwound"));
            ending();
        };
        CHECK(outcome(limit.with({.retry = {3, 1us}}).spawn(task)) == thread_ended);
        CHECK(outcome(limit.submit(task)) == thread_ended);
        CHECK(events.text() == "unwound unwound");
        limit.wait_idle();
        CHECK(limit.stats().failed == 2);
    });
}

TEST_CASE("the tasks behind those that end their threads all run" *
          doctest::skip(!can_cancel_threads)) {
    with_each_ending([](gate& limit, const job& ending) {
        std::atomic<int> ran{0};
        limit.pause();
        for (int i = 0; i < 5; ++i) limit.spawn(ending), limit.post(counting(ran));
        limit.resume();
        limit.wait_idle();
        CHECK(ran == 5);
    });
}

TEST_CASE("an awaited task that ends its thread fails, and its waiter goes on" *
          doctest::skip(!can_cancel_threads)) {
    with_each_ending([](gate& limit, const job& ending) {
        CHECK(limit.spawn([&] { return outcome(limit.spawn(ending)); }).get() == thread_ended);
    });
}

TEST_CASE("an awaited task may end its thread while its waiter handles an exception" *
          doctest::skip(!can_cancel_threads)) {
    with_each_ending([](gate& limit, const job& ending) {
        const job waiter = [&] {
            try {
                throw std::runtime_error{"the waiter's own"};
            } catch (...) {
                CHECK(outcome(limit.spawn(ending)) == thread_ended);
                throw;
            }
        };
        CHECK(outcome(limit.spawn(waiter)) == "the waiter's own");
    });
}

TEST_CASE("another thread may cancel a task that runs" * doctest::skip(!can_cancel_threads)) {
    in_own_process([] {
        const gate limit{1};
        std::promise<pthread_t> thread;
        taskgate::future<void> endless = limit.spawn([&] {
            thread.set_value(pthread_self());
            for (;;) pthread_testcancel(), std::this_thread::yield();
        });
        pthread_cancel(thread.get_future().get());
        CHECK(outcome(endless) == thread_ended);
    });
}

TEST_CASE("the cancellation of a task that throws first does not hit the next task" *
          doctest::skip(!can_cancel_threads)) {
    in_own_process([] {
        gate limit{1};
        limit.pause();
        auto first = limit.spawn([] { cancel_this_thread(), failing("its own")(); });
        auto next = limit.spawn(pthread_testcancel);
        limit.resume();
        CHECK(outcome(first) == "its own");
        CHECK(outcome(next) == "ok");
    });
}

TEST_CASE("a task whose thread is cancelled may still destroy a gate that has threads to join" *
          doctest::skip(!can_cancel_threads)) {
    in_own_process([] {
        const job task = [] {
            const taskgate::thread_options slow{
                .on_exit = [] { std::this_thread::sleep_for(5ms); }};
            const gate inner{{.concurrency = 1, .threads = slow}};
            cancel_this_thread();
        };
        CHECK(outcome(gate{1}.spawn(task)) == thread_ended);
    });
}

TEST_CASE("a gate replaces its own thread that a task has ended, after that one's on_exit" *
          doctest::skip(!can_cancel_threads)) {
    in_own_process([] {
        journal events;
        {
            const taskgate::thread_options hooks{.on_start = events.writer("start"),
                                                 .on_exit = events.writer("exit")};
            const gate limit{{.concurrency = 1, .threads = hooks}};
            limit.spawn([] { pthread_exit(nullptr); }).wait();
            limit.post(events.writer("task"));
        }
        CHECK(events.text() == "start exit start task exit");
    });
}

#else

TEST_CASE("where a thread's end cannot be stopped, it ends the process and hangs nobody") {
    const auto end_a_thread = [](int way) {
        std::signal(SIGABRT, SIG_DFL);  // doctest would report a crash
        const job exits = [] { pthread_exit(nullptr); };
        const job cancels = [] { pthread_cancel(pthread_self()); };
        tbb::task_arena arena;
        if (way == 2) gate{{.concurrency = 1, .arena = &arena}}.spawn(exits).wait();
        if (way != 2) gate{1}.spawn(way == 1 ? cancels : exits).wait();
    };
    for (const int way : {0, 1, 2})
        CHECK(status_in_own_process(way, end_a_thread) == 128 + SIGABRT);
}

#endif
