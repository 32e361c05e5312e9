// The platform layer, as far as it is particular to FreeBSD.

#include <algorithm>
#include <array>
#include <limits>
#include <new>
#include <vector>

#include <sys/param.h>  // the other system headers need this one first

#include <fcntl.h>
#include <pthread.h>
#include <pthread_np.h>
#include <sys/cpuset.h>
#include <sys/rtprio.h>
#include <sys/sysctl.h>
#include <sys/umtx.h>
#include <sys/user.h>
#include <unistd.h>

#include <taskgate/detail/sync.hpp>

#include "clock.hpp"
#include "environment.hpp"
#include "native.hpp"
#include "posix.hpp"
#include "thread.hpp"

namespace taskgate::detail {

nanoseconds now() noexcept { return platform::native::read_clock(CLOCK_MONOTONIC); }
nanoseconds coarse_now() noexcept { return platform::native::read_clock(CLOCK_MONOTONIC_FAST); }

void park(const atomic<std::uint32_t>& word, std::uint32_t expected,
          nanoseconds deadline) noexcept {
    _umtx_time until{platform::native::to_timespec(deadline), UMTX_ABSTIME, CLOCK_MONOTONIC};
    const bool is_timed = deadline != never;
    // The fourth argument is the size of what the fifth points to.
    _umtx_op(const_cast<atomic<std::uint32_t>*>(&word), UMTX_OP_WAIT_UINT_PRIVATE, expected,
             is_timed ? reinterpret_cast<void*>(sizeof until) : nullptr,
             is_timed ? &until : nullptr);
}

void unpark(const atomic<std::uint32_t>* word, int threads) noexcept {
    _umtx_op(const_cast<atomic<std::uint32_t>*>(word), UMTX_OP_WAKE_PRIVATE,
             static_cast<u_long>(threads), nullptr, nullptr);
}

namespace platform {
namespace {

using affinity_mask = decltype(thread_environment::affinity);
static_assert(sizeof(cpuset_t) <= sizeof(affinity_mask));

constexpr id_t the_caller = -1;

/// Of the calling thread, or of all its process's threads together. All zero if it cannot be read.
affinity_mask affinity_of(cpuwhich_t which) noexcept {
    affinity_mask mask{};
    cpuset_getaffinity(CPU_LEVEL_WHICH, which, the_caller, sizeof(cpuset_t),
                       reinterpret_cast<cpuset_t*>(mask.data()));
    return mask;
}

void set_affinity(const affinity_mask& mask) noexcept {
    cpuset_setaffinity(CPU_LEVEL_WHICH, CPU_WHICH_TID, the_caller, sizeof(cpuset_t),
                       reinterpret_cast<const cpuset_t*>(mask.data()));
}

/// Empty if the kernel will not say.
std::vector<thread_id> list_runnable_threads() {
    std::array<int, 4> query{CTL_KERN, KERN_PROC, KERN_PROC_PID | KERN_PROC_INC_THREAD, getpid()};
    std::size_t bytes = 0;
    if (sysctl(query.data(), query.size(), nullptr, &bytes, nullptr, 0) != 0) return {};
    constexpr std::size_t started_meanwhile = 16;
    std::vector<kinfo_proc> threads(bytes / sizeof(kinfo_proc) + started_meanwhile);
    bytes = threads.size() * sizeof(kinfo_proc);
    if (sysctl(query.data(), query.size(), threads.data(), &bytes, nullptr, 0) != 0) return {};
    threads.resize(bytes / sizeof(kinfo_proc));

    std::vector<thread_id> runnable;
    for (const kinfo_proc& each : threads) {
        if (each.ki_stat == SRUN) runnable.push_back(static_cast<thread_id>(each.ki_tid));
    }
    return runnable;
}

}  // namespace

const int native::map_eagerly = 0;
const bool native::threads_inherit_environment = true;
const bool native::pipe_ends_share_an_inode = false;

void native::name_this_thread(const std::string& name) noexcept {
    std::array<char, MAXCOMLEN + 1> kept{};
    name.copy(kept.data(), kept.size() - 1);
    pthread_set_name_np(pthread_self(), kept.data());
}

void native::forget_the_parent() noexcept {}

std::span<const char> native::own_stack() noexcept {
    pthread_attr_t own;
    if (pthread_attr_init(&own) != 0) return {};
    const bool is_known = pthread_attr_get_np(pthread_self(), &own) == 0;
    const std::span<const char> stack = take_stack(own);
    return is_known ? stack : std::span<const char>{};
}

int native::open_private_pipe(std::array<int, 2>& ends) noexcept {
    return pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK);
}

// Within the real-time and the idle class, 0 is the highest priority.
int rank_of(const thread_priority& priority) noexcept {
    if (RTP_PRIO_IS_REALTIME(priority.policy)) return 1 + RTP_PRIO_MAX - priority.real_time;
    return priority.policy == RTP_PRIO_IDLE ? -1 - priority.real_time : 0;
}

// The nice value belongs to the process. In the normal class the scheduler moves `prio` by itself.
thread_priority current_priority() noexcept {
    struct rtprio own{};
    if (rtprio_thread(RTP_LOOKUP, 0, &own) != 0 || own.type == RTP_PRIO_NORMAL) {
        return {.policy = RTP_PRIO_NORMAL};
    }
    return {.policy = own.type, .real_time = own.prio};
}

thread_environment current_environment() noexcept {
    return {affinity_of(CPU_WHICH_TID), current_priority(), native::floating_point_mode()};
}

void set_environment(const thread_environment& wanted) noexcept {
    if (affinity_of(CPU_WHICH_TID) != wanted.affinity) set_affinity(wanted.affinity);
    if (current_priority() != wanted.priority) {
        struct rtprio setting{};
        setting.type = static_cast<u_short>(wanted.priority.policy);
        setting.prio = static_cast<u_short>(wanted.priority.real_time);
        rtprio_thread(RTP_SET, 0, &setting);
    }
    native::set_floating_point_mode(wanted.floating_point_mode);
}

void use_process_affinity() noexcept { set_affinity(affinity_of(CPU_WHICH_PID)); }

std::size_t cpus_in(const thread_environment& environment) noexcept {
    return native::cpus_within(environment, std::numeric_limits<std::size_t>::max());
}

std::size_t native::count_process_cpus() noexcept {
    return cpus_in({affinity_of(CPU_WHICH_PID), {}, 0});
}

thread_id this_thread_id() noexcept { return static_cast<thread_id>(pthread_getthreadid_np()); }

// The kernel tells only of all threads at once, so one list answers a run of questions.
bool is_runnable(thread_id thread) noexcept try {
    constexpr nanoseconds list_lifetime = 100 * microsecond;
    thread_local std::vector<thread_id> runnable;
    thread_local nanoseconds stale_at = 0;
    if (now() >= stale_at) {
        runnable = list_runnable_threads();
        stale_at = now() + list_lifetime;
    }
    return std::ranges::find(runnable, thread) != runnable.end();
} catch (const std::bad_alloc&) {
    return false;
}

// How late a sleep may end is set for the whole system, by kern.timecounter.alloweddeviation.
void use_precise_timers() noexcept {}

}  // namespace platform
}  // namespace taskgate::detail
