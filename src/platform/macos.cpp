// The platform layer, as far as it is particular to macOS.

#include <algorithm>
#include <array>
#include <atomic>

#include <Availability.h>
#include <fcntl.h>
#include <mach/mach.h>
#include <os/clock.h>
#include <pthread.h>
#include <pthread/qos.h>
#include <unistd.h>

#include <taskgate/detail/sync.hpp>

#include "clock.hpp"
#include "environment.hpp"
#include "native.hpp"
#include "posix.hpp"
#include "thread.hpp"

#if __MAC_OS_X_VERSION_MIN_REQUIRED < 140400
#error "taskgate needs macOS 14.4: set MACOSX_DEPLOYMENT_TARGET or CMAKE_OSX_DEPLOYMENT_TARGET"
#elif __has_include(<os/os_sync_wait_on_address.h>)
#include <os/os_sync_wait_on_address.h>
#else  // zig's part of the SDK has the functions but not their header
enum : std::uint32_t { OS_SYNC_WAIT_ON_ADDRESS_NONE = 0, OS_SYNC_WAKE_BY_ADDRESS_NONE = 0 };
extern "C" {
int os_sync_wait_on_address(void*, std::uint64_t, std::size_t, std::uint32_t);
int os_sync_wait_on_address_with_timeout(void*, std::uint64_t, std::size_t, std::uint32_t,
                                         os_clockid_t, std::uint64_t);
int os_sync_wake_by_address_any(void*, std::size_t, std::uint32_t);
int os_sync_wake_by_address_all(void*, std::size_t, std::uint32_t);
}
#endif

namespace taskgate::detail {

// The clock of std::chrono::steady_clock, whose time points observers are given.
nanoseconds now() noexcept { return platform::native::read_clock(CLOCK_MONOTONIC_RAW); }
nanoseconds coarse_now() noexcept {
    return platform::native::read_clock(CLOCK_MONOTONIC_RAW_APPROX);
}

void park(const atomic<std::uint32_t>& word, std::uint32_t expected,
          nanoseconds deadline) noexcept {
    void* const address = const_cast<atomic<std::uint32_t>*>(&word);
    if (deadline == never) {
        os_sync_wait_on_address(address, expected, sizeof word, OS_SYNC_WAIT_ON_ADDRESS_NONE);
    } else if (const nanoseconds time = now(); time < deadline) {
        os_sync_wait_on_address_with_timeout(
            address, expected, sizeof word, OS_SYNC_WAIT_ON_ADDRESS_NONE,
            OS_CLOCK_MACH_ABSOLUTE_TIME, static_cast<std::uint64_t>(deadline - time));
    }
}

void unpark(const atomic<std::uint32_t>* word, int threads) noexcept {
    const auto wake = threads == 1 ? os_sync_wake_by_address_any : os_sync_wake_by_address_all;
    wake(const_cast<atomic<std::uint32_t>*>(word), sizeof *word, OS_SYNC_WAKE_BY_ADDRESS_NONE);
}

namespace platform {
namespace {

/// Debuggers show a thread's id, but the kernel answers only for its port. Each thread that asks
/// for its id leaves its port here, in a place that a later thread may take over.
struct alignas(8) known_thread {
    std::uint32_t low_id_bits = 0;
    mach_port_t port = MACH_PORT_NULL;
};
constinit std::array<std::atomic<known_thread>, 4096> known_threads{};  // they order nothing

std::atomic<known_thread>& place_of(thread_id thread) noexcept {
    return known_threads[thread % known_threads.size()];
}

struct cleanup_state {
    bool has_run = false;
};

}  // namespace

const int native::map_eagerly = 0;
const bool native::threads_inherit_environment = false;
const bool native::pipe_ends_share_an_inode = false;

void native::name_this_thread(const std::string& name) noexcept {
    std::array<char, MAXTHREADNAMESIZE> kept{};  // a longer name would be refused
    name.copy(kept.data(), kept.size() - 1);
    pthread_setname_np(kept.data());
}

void native::forget_the_parent() noexcept {}

std::span<const char> native::own_stack() noexcept {
    const auto* const top = static_cast<const char*>(pthread_get_stackaddr_np(pthread_self()));
    return {top - pthread_get_stacksize_np(pthread_self()), top};
}

// There is no pipe2, so a program that another thread starts at this moment inherits the ends.
int native::open_private_pipe(std::array<int, 2>& ends) noexcept {
    if (pipe(ends.data()) != 0) return -1;
    for (const int end : ends) {
        fcntl(end, F_SETFD, FD_CLOEXEC);
        fcntl(end, F_SETFL, O_NONBLOCK);
    }
    return 0;
}

// A priority is a quality-of-service class and an offset within it. Any thread may take any.
int rank_of(const thread_priority& /*priority*/) noexcept { return 0; }

thread_priority current_priority() noexcept {
    qos_class_t service = QOS_CLASS_UNSPECIFIED;
    int offset = 0;
    pthread_get_qos_class_np(pthread_self(), &service, &offset);
    return {.policy = static_cast<int>(service), .nice = -offset};
}

// A thread cannot be confined to some of the CPUs, so `affinity` stays empty.
thread_environment current_environment() noexcept {
    return {.priority = current_priority(), .floating_point_mode = native::floating_point_mode()};
}

void set_environment(const thread_environment& wanted) noexcept {
    if (current_priority() != wanted.priority) {
        // A thread that has chosen a POSIX policy has no class, and "none" cannot be asked for.
        const auto service = static_cast<qos_class_t>(wanted.priority.policy);
        pthread_set_qos_class_self_np(
            service == QOS_CLASS_UNSPECIFIED ? QOS_CLASS_DEFAULT : service, -wanted.priority.nice);
    }
    native::set_floating_point_mode(wanted.floating_point_mode);
}

void use_process_affinity() noexcept {}

std::size_t cpus_in(const thread_environment& /*environment*/) noexcept { return process_cpus(); }

std::size_t native::count_process_cpus() noexcept {
    return static_cast<std::size_t>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
}

thread_id this_thread_id() noexcept {
    thread_id id = 0;
    pthread_threadid_np(nullptr, &id);
    const auto low_bits = static_cast<std::uint32_t>(id);
    if (place_of(id).load(relaxed).low_id_bits != low_bits) {
        place_of(id).store({low_bits, pthread_mach_thread_np(pthread_self())}, relaxed);
    }
    return id;
}

bool is_runnable(thread_id thread) noexcept {
    const known_thread known = place_of(thread).load(relaxed);
    thread_basic_info facts{};
    mach_msg_type_number_t size = THREAD_BASIC_INFO_COUNT;
    return known.low_id_bits == static_cast<std::uint32_t>(thread) &&
           thread_info(known.port, THREAD_BASIC_INFO, reinterpret_cast<thread_info_t>(&facts),
                       &size) == KERN_SUCCESS &&
           facts.run_state == TH_STATE_RUNNING;
}

// The lower a thread's class, the later the kernel may wake it.
void use_precise_timers() noexcept { pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0); }

// Not a key's destructor: by then the loader has freed the thread's `thread_local` storage.
bool call_at_thread_exit(void (*cleanup)(void*), void* data) noexcept {
    struct last_call {
        ~last_call() {
            per_thread<cleanup_state>().has_run = true;
            function(argument);
        }
        void (*function)(void*);
        void* argument;
    };
    if (per_thread<cleanup_state>().has_run) return false;
    thread_local const last_call pending{cleanup, data};
    return true;
}

}  // namespace platform
}  // namespace taskgate::detail
