// What a task's thread is like: its CPUs, priority, signal mask, floating-point mode and stack.

#include <cfenv>
#include <set>

#include <linux/capability.h>
#include <oneapi/tbb/parallel_for.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "own_process.hpp"
#include "soak/distant_limit.hpp"

using namespace stress;
using namespace support;

namespace {

constexpr int crowd = 6;
constexpr std::size_t mebibyte = std::size_t{1} << 20;

cpu_set_t own_cpus() {
    cpu_set_t cpus{};
    insist(sched_getaffinity(0, sizeof cpus, &cpus) == 0, "a thread can read its affinity");
    return cpus;
}

/// The calling thread, in words that a failed check can print.
std::string environment() {
    const cpu_set_t cpus = own_cpus();
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    return std::to_string(CPU_COUNT(&cpus)) + " CPUs, nice " +
           std::to_string(getpriority(PRIO_PROCESS, 0)) + ", rounding " +
           std::to_string(std::fegetround()) + ", SIGTERM " +
           (sigismember(&blocked, SIGTERM) == 1 ? "blocked" : "open");
}

sigset_t block_signal(int signal) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    pthread_sigmask(SIG_BLOCK, &one, nullptr);
    return one;
}

sigset_t block_every_signal() {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

/// Changes all that `environment` shows.
void become_odd() {
    pin_to_one_cpu();
    insist(setpriority(PRIO_PROCESS, 0, 19) == 0, "a thread can lower its priority");
    std::fesetround(FE_UPWARD);
    block_signal(SIGTERM);
}

void on_an_odd_thread(const job& action) {
    elsewhere([&] { become_odd(), action(); }).get();
}

/// For this thread and those that it starts, even under root.
void lose_the_right_to_raise_priority() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
    REQUIRE(syscall(SYS_capget, &header, capabilities.data()) == 0);
    capabilities[0].effective &= ~(1U << CAP_SYS_NICE);
    REQUIRE(syscall(SYS_capset, &header, capabilities.data()) == 0);
    const rlimit none{0, 0};
    REQUIRE(setrlimit(RLIMIT_NICE, &none) == 0);
    on_an_odd_thread([] { REQUIRE(setpriority(PRIO_PROCESS, 0, 18) != 0); });
}

void with_and_without_privilege(const job& body) {
    for (const int is_unprivileged : {0, 1}) {
        INFO("unprivileged: ", is_unprivileged);
        CHECK(status_in_own_process(is_unprivileged, [&](int given) {
                  if (given == 1) lose_the_right_to_raise_priority();
                  body();
              }) == completed);
    }
}

/// Tasks that each need a thread of their own, and note what it is like.
class survey {
public:
    job visitor() {
        return [this] {
            {
                const std::lock_guard lock{mutex_};
                seen_.insert(environment());
            }
            all_.arrive_and_wait();
        };
    }

    /// Waits for `crowd` visitors, and returns each different finding once.
    std::string findings() {
        all_.wait();
        journal text;
        for (const std::string& each : seen_) text.write(each);
        return text.text();
    }

private:
    std::mutex mutex_;
    std::set<std::string> seen_;
    latch all_{crowd};
};

std::string environment_of_tasks(const gate& limit) {
    survey threads;
    for (int i = 0; i < crowd; ++i) limit.post(threads.visitor());
    limit.wait_idle();
    return threads.findings();
}

/// Its thread blocks every signal, as that of a Redis limit does.
class deaf_limit final : public taskgate::shared_limit {
public:
    std::unique_ptr<link> attach(listener& to) override {
        const sigset_t before = block_every_signal();
        std::unique_ptr<link> line = distant_.attach(to);
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
        return line;
    }

private:
    distant_limit distant_;
};

std::vector<taskgate::gate_options> each_source_of_threads() {
    return {{.concurrency = crowd},
            {.concurrency = taskgate::unlimited},
            {.concurrency = crowd, .threads = taskgate::thread_options{}},
            {.concurrency = crowd, .shared = std::make_shared<deaf_limit>()}};
}

}  // namespace

TEST_CASE("tasks have the environment of their gate's constructor, whoever used a gate before") {
    with_and_without_privilege([] {
        for (const taskgate::gate_options& options : each_source_of_threads()) {
            on_an_odd_thread([&] { CHECK(environment_of_tasks(gate{options}) == environment()); });
            CHECK(environment_of_tasks(gate{options}) == environment());
        }
    });
}

TEST_CASE("an odd submitter has no effect on a task's environment, even as the first") {
    with_and_without_privilege([] {
        on_an_odd_thread([] { gate{1}.spawn(nothing).get(); });  // it starts the timer
        const std::string ordinary = environment();
        for (const taskgate::gate_options& options : each_source_of_threads()) {
            const gate limit{options};
            on_an_odd_thread([&] { CHECK(environment_of_tasks(limit) == ordinary); });
        }
    });
}

TEST_CASE("an ordinary submitter has no effect on the tasks of a gate that an odd thread made") {
    with_and_without_privilege([] {
        for (const taskgate::gate_options& options : each_source_of_threads()) {
            std::optional<gate> limit;
            std::string odd;
            on_an_odd_thread([&] { limit.emplace(options), odd = environment(); });
            CHECK(environment_of_tasks(*limit) == odd);
        }
    });
}

TEST_CASE("tasks that change their own thread have no effect on other gates") {
    with_and_without_privilege([] {
        const gate tidy{crowd};
        for (const taskgate::gate_options& options : each_source_of_threads()) {
            latch all{crowd};
            gate{options}.for_each(numbers(crowd),
                                   [&](int /*item*/) { become_odd(), all.arrive_and_wait(); });
            CHECK(environment_of_tasks(tidy) == environment());
        }
    });
}

TEST_CASE("a task that is awaited from another gate keeps its own gate's environment") {
    with_and_without_privilege([] {
        const gate inner{1};
        const auto ask = [&] { return become_odd(), inner.spawn(environment).get(); };
        CHECK(gate{1}.spawn(ask).get() == environment());
    });
}

TEST_CASE("a child gate's tasks have the environment of its root") {
    in_own_process([] {
        const gate root{crowd};
        const std::string ordinary = environment();
        on_an_odd_thread([&] { CHECK(environment_of_tasks(gate{{.parent = &root}}) == ordinary); });
    });
}

TEST_CASE("threads that an odd caller of set_concurrency adds are like the gate's others") {
    with_and_without_privilege([] {
        gate limit{{.concurrency = 1, .threads = taskgate::thread_options{}}};
        on_an_odd_thread([&] { limit.set_concurrency(crowd); });
        CHECK(environment_of_tasks(limit) == environment());
    });
}

TEST_CASE("when_ready callbacks have the environment of the thread that asked for them") {
    with_and_without_privilege([] {
        std::optional<gate> odd_gate;
        on_an_odd_thread([&] { odd_gate.emplace(1); });
        const job ask = [&] {
            survey threads;
            latch returned{crowd};
            for (int i = 0; i < crowd; ++i) {
                latch began;
                odd_gate->pause();
                odd_gate->spawn(nothing).when_ready([&, visit = threads.visitor()] {
                    began.count_down(), visit(), returned.count_down();
                });
                odd_gate->resume();
                began.wait();
            }
            returned.wait();
            CHECK(threads.findings() == environment());
        };
        on_an_odd_thread(ask);
        ask();
    });
}

TEST_CASE("on_error has its gate's environment when it hears of an expiry") {
    with_and_without_privilege([] {
        journal heard;
        const auto note = [&](const std::exception_ptr& /*error*/) { heard.write(environment()); };
        gate limit{{.concurrency = 1, .on_error = note}};
        limit.pause();
        on_an_odd_thread([&] { limit.with({.start_within = 5ms}).post(never); });
        limit.wait_idle();
        CHECK(heard.text() == environment());
    });
}

TEST_CASE("a task's parallel_for has its gate's floating-point mode" *
          doctest::skip(thread_sanitized)) {
    in_own_process([] {
        const auto count_pieces_in = [](int mode) {
            std::atomic<int> pieces{0};
            tbb::parallel_for(0, 1000, [&](int /*each*/) { pieces += std::fegetround() == mode; });
            return pieces.load();
        };
        gate{1}.post([&] { std::fesetround(FE_DOWNWARD), count_pieces_in(FE_DOWNWARD); });
        for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
            std::fesetround(mode);
            const gate limit{2};
            std::fesetround(FE_TOWARDZERO);
            CHECK(limit.spawn(count_pieces_in, mode).get() == 1000);
        }
    });
}

TEST_CASE("once its gates are gone, the host gets the signals that it blocks for sigwait") {
    in_own_process([] {
        for (const taskgate::gate_options& options : each_source_of_threads()) {
            environment_of_tasks(gate{options});
        }
        gate{1}.with({.timeout = 1ms}).post(until_stopped);
        const sigset_t wanted = block_signal(SIGTERM);
        CHECK(library_threads_open_to(SIGTERM) == 0);

        // The test's own threads take SIGTERM, so a signal for the process would prove nothing.
        CHECK(!library_threads().empty());
        for (const pid_t thread : library_threads()) send_signal(thread, SIGTERM);
        send_signal(gettid(), SIGTERM);
        int got = 0;
        CHECK(sigwait(&wanted, &got) == 0);
        CHECK(got == SIGTERM);
    });
}

TEST_CASE("the threads of a gate that is alive but idle take no signal") {
    in_own_process([] {
        const gate limit{crowd};
        const auto count_open = [] { return library_threads_open_to(SIGTERM); };
        CHECK(limit.spawn(count_open).get() > 0);
        wait_until([&] { return count_open() == 0; });
        CHECK(!library_threads().empty());
    });
}

TEST_CASE("a fault in a task reaches the program's handler, even if the constructor blocked it") {
    const auto fault_in = [](int source) {
        std::signal(SIGILL, [](int /*signal*/) { _exit(completed); });
        std::signal(SIGTRAP, [](int /*signal*/) { _exit(completed); });
        block_every_signal();
        const gate limit{each_source_of_threads()[static_cast<std::size_t>(source)]};
        limit.spawn([] { __builtin_trap(); }).wait();
        _exit(EXIT_FAILURE);
    };
    for (int source = 0; source < std::ssize(each_source_of_threads()); ++source) {
        CHECK(status_in_own_process(source, fault_in) == completed);
    }
}

TEST_CASE("a task's stack has 8 MiB, or the process's finite limit if that is larger" *
          doctest::skip(is_emulated)) {
    const auto check_under = [](int limit_in_mebibytes) {
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, mebibyte);
        REQUIRE(pthread_setattr_default_np(&small) == 0);
        pthread_attr_destroy(&small);

        rlimit stack{};
        REQUIRE(getrlimit(RLIMIT_STACK, &stack) == 0);
        const rlim_t asked = static_cast<rlim_t>(limit_in_mebibytes) * mebibyte;
        stack.rlim_cur = std::min<rlim_t>(asked == 0 ? RLIM_INFINITY : asked, stack.rlim_max);
        REQUIRE(setrlimit(RLIMIT_STACK, &stack) == 0);
        const std::size_t finite = stack.rlim_cur == RLIM_INFINITY ? 0 : stack.rlim_cur;
        for (const taskgate::gate_options& options : each_source_of_threads()) {
            CHECK(gate{options}.spawn(own_stack_size).get() >= std::max(8 * mebibyte, finite));
        }
    };
    for (const int limit : {0, 1, 32})
        CHECK(status_in_own_process(limit, check_under) == completed);
}

TEST_CASE("a gate's own threads have the name and the stack_size that it asks for") {
    const auto own_name = [] { return thread_status(gettid(), "Name"); };
    const taskgate::thread_options large{.name = "database-connections",
                                         .stack_size = 64 * mebibyte};
    const gate limit{{.concurrency = 1, .threads = large}};
    CHECK(limit.spawn(own_name).get() == "database-connec");
    CHECK(limit.spawn(own_stack_size).get() >= 64 * mebibyte);

    in_own_process([] {  // where the C library has no larger stack to use again
        const gate small{
            {.concurrency = 1, .threads = taskgate::thread_options{.stack_size = 2 * mebibyte}}};
        CHECK(small.spawn(own_stack_size).get() < 8 * mebibyte);
    });
}

TEST_CASE("available_cpus follows the calling thread's affinity") {
    const cpu_set_t cpus = own_cpus();
    CHECK(taskgate::available_cpus() >= 1);
    CHECK(taskgate::available_cpus() <= static_cast<std::size_t>(CPU_COUNT(&cpus)));
    on_an_odd_thread([] { CHECK(taskgate::available_cpus() == 1); });
}
