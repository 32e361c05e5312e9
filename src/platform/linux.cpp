// The platform layer, as far as it is particular to Linux.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <ctime>
#include <limits>
#include <string_view>

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <taskgate/detail/sync.hpp>

#include "cgroup.hpp"
#include "clock.hpp"
#include "environment.hpp"
#include "native.hpp"
#include "posix.hpp"
#include "thread.hpp"

namespace taskgate::detail {

nanoseconds now() noexcept { return platform::native::read_clock(CLOCK_MONOTONIC); }
nanoseconds coarse_now() noexcept { return platform::native::read_clock(CLOCK_MONOTONIC_COARSE); }

void park(const atomic<std::uint32_t>& word, std::uint32_t expected,
          nanoseconds deadline) noexcept {
    const timespec until = platform::native::to_timespec(deadline);
    syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected,
            deadline == never ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void unpark(const atomic<std::uint32_t>* word, int threads) noexcept {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads);
}

namespace platform {
namespace {

using affinity_mask = decltype(thread_environment::affinity);

// A cache: every thread that finds 0 computes the same, so it orders nothing.
constinit std::atomic<std::size_t> known_quota{0};

struct thread_facts {
    thread_id id = 0;
};

/// All zero if it cannot be read.
void read_affinity(pid_t thread, affinity_mask& mask) noexcept {
    sched_getaffinity(thread, sizeof mask, reinterpret_cast<cpu_set_t*>(mask.data()));
}

void set_affinity(const affinity_mask& mask) noexcept {
    sched_setaffinity(0, sizeof mask, reinterpret_cast<const cpu_set_t*>(mask.data()));
}

bool is_real_time(int policy) noexcept { return policy == SCHED_FIFO || policy == SCHED_RR; }

}  // namespace

const int native::map_eagerly = MAP_POPULATE;
const bool native::threads_inherit_environment = true;
const bool native::pipe_ends_share_an_inode = true;

void native::name_this_thread(const std::string& name) noexcept {
    prctl(PR_SET_NAME, name.c_str());  // it keeps 15 bytes
}

void native::forget_the_parent() noexcept {
    known_quota.store(0, relaxed);
    per_thread<thread_facts>().id = 0;
}

std::span<const char> native::own_stack() noexcept {
    pthread_attr_t own;
    return pthread_getattr_np(pthread_self(), &own) == 0 ? take_stack(own)
                                                         : std::span<const char>{};
}

int native::open_private_pipe(std::array<int, 2>& ends) noexcept {
    return pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK);
}

int rank_of(const thread_priority& priority) noexcept {
    constexpr int beyond_any_nice = 100;
    if (is_real_time(priority.policy)) return beyond_any_nice + priority.real_time;
    return priority.policy == SCHED_IDLE ? -beyond_any_nice : -priority.nice;
}

// Linux keeps these for each thread, and takes 0 for the calling one.
thread_priority current_priority() noexcept {
    const auto policy = static_cast<int>(syscall(SYS_sched_getscheduler, 0));
    thread_priority priority{.policy = policy, .nice = getpriority(PRIO_PROCESS, 0)};
    if (policy < 0 || (policy & SCHED_RESET_ON_FORK) != 0) {  // as a new thread would get it
        const int own = policy & ~SCHED_RESET_ON_FORK;
        priority = {.policy = own == SCHED_IDLE || own == SCHED_BATCH ? own : SCHED_OTHER,
                    .nice = std::max(priority.nice, 0)};
    } else if (sched_param parameters{}; is_real_time(policy)) {
        syscall(SYS_sched_getparam, 0, &parameters);
        priority.real_time = parameters.sched_priority;
    }
    return priority;
}

thread_environment current_environment() noexcept {
    thread_environment current;
    read_affinity(0, current.affinity);
    current.priority = current_priority();
    current.floating_point_mode = native::floating_point_mode();
    return current;
}

void set_environment(const thread_environment& wanted) noexcept {
    const thread_environment current = current_environment();
    if (current.affinity != wanted.affinity) set_affinity(wanted.affinity);
    if (current.priority != wanted.priority) {
        sched_param parameters{};
        parameters.sched_priority = wanted.priority.real_time;
        syscall(SYS_sched_setscheduler, 0, wanted.priority.policy, &parameters);
        setpriority(PRIO_PROCESS, 0, wanted.priority.nice);
    }
    native::set_floating_point_mode(wanted.floating_point_mode);
}

void use_process_affinity() noexcept {
    affinity_mask mask{};
    read_affinity(getpid(), mask);
    set_affinity(mask);
}

std::size_t cpus_in(const thread_environment& environment) noexcept {
    std::size_t quota = known_quota.load(relaxed);
    if (quota == 0) {
        quota = cgroup_cpu_quota().value_or(std::numeric_limits<std::size_t>::max());
        known_quota.store(quota, relaxed);
    }
    return native::cpus_within(environment, quota);
}

std::size_t native::count_process_cpus() noexcept {
    thread_environment of_main_thread;
    read_affinity(getpid(), of_main_thread.affinity);
    return cpus_in(of_main_thread);
}

thread_id this_thread_id() noexcept {
    thread_id& id = per_thread<thread_facts>().id;
    if (id == 0) id = static_cast<thread_id>(syscall(SYS_gettid));
    return id;
}

bool is_runnable(thread_id thread) noexcept {
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), "/proc/self/task/%d/stat", static_cast<int>(thread));
    const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const ssize_t size = read(file, text.data(), text.size());
    close(file);

    // "id (name) state ...", where the name may hold anything.
    const std::string_view line{text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
    const std::size_t name_end = line.rfind(')');
    return name_end != std::string_view::npos && line.substr(name_end).starts_with(") R");
}

// By default the kernel may wake a sleeper 50 µs late.
void use_precise_timers() noexcept { prctl(PR_SET_TIMERSLACK, 1000); }

}  // namespace platform
}  // namespace taskgate::detail
