// The platform layer, as far as POSIX and the Itanium C++ ABI have it.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <system_error>
#include <utility>

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <taskgate/detail/sync.hpp>

#include "compiler.hpp"
#include "environment.hpp"
#include "io_thread.hpp"
#include "memory.hpp"
#include "native.hpp"
#include "posix.hpp"
#include "process.hpp"
#include "thread.hpp"

#ifdef __GLIBCXX__
#include <cxxabi.h>
using abi::__cxa_get_globals;
#else
extern "C" void* __cxa_get_globals() noexcept;  // libc++abi has it, but not in its header
#endif

namespace taskgate::detail {

void yield() noexcept { sched_yield(); }

namespace platform {

unsigned fork_count = 0;

namespace {

constexpr std::array fault_signals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};

struct thread_start {
    std::string name;
    std::function<void()> body;
    std::optional<thread_environment> to_inherit{};
};

// A cache: every thread that finds 0 computes the same, so it orders nothing.
constinit std::atomic<std::size_t> known_process_cpus{0};

struct stack_facts {
    std::span<const char> own;
    bool is_known = false;
};

struct exit_state {
    bool must_end = false;
};

// Only glibc lets `intercept_thread_exit` stop a thread's end. Elsewhere the task would keep its
// slot, and whoever waits for it would wait for ever.
void abort_for_lost_thread(void* /*nothing*/) {
    std::fputs("taskgate: a task called pthread_exit, or its thread was cancelled\n", stderr);
    std::abort();
}

void* run_thread(void* given) {
    const std::unique_ptr<thread_start> start{static_cast<thread_start*>(given)};
    native::name_this_thread(start->name);
    if (start->to_inherit) set_environment(*start->to_inherit);
    run_or_abort(start->body);
    return nullptr;
}

/// macOS takes no other size of stack. One so large that it would wrap is left to be refused.
std::size_t in_whole_pages(std::size_t size) noexcept {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    return std::max(size, (size + page - 1) / page * page);
}

std::size_t default_stack_size() noexcept {
    constexpr std::size_t least = std::size_t{8} << 20;
    constexpr std::size_t taken_by_the_c_library = std::size_t{64} << 10;
    rlimit limit{};
    const bool is_finite = getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    const auto allowed = is_finite ? static_cast<std::size_t>(limit.rlim_cur) : 0;
    return std::max(least, allowed) + taken_by_the_c_library;
}

sigset_t asynchronous_signals() noexcept {
    sigset_t all;
    sigfillset(&all);
    for (const int fault : fault_signals) sigdelset(&all, fault);
    return all;
}

/// A new thread inherits its maker's mask, so under this it is never open to signals.
class signals_blocked {
public:
    signals_blocked() noexcept {
        const sigset_t blocked = asynchronous_signals();
        pthread_sigmask(SIG_SETMASK, &blocked, &before_);
    }
    signals_blocked(const signals_blocked&) = delete;
    signals_blocked& operator=(const signals_blocked&) = delete;
    ~signals_blocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

constexpr std::size_t mask_bytes = std::min(sizeof(sigset_t), sizeof(signal_mask::blocked));

// The sanitizer would take this for a race with the parent's threads.
TASKGATE_NO_SANITIZE_THREAD void enter_child() noexcept {
    ++fork_count;
    known_process_cpus.store(0, relaxed);
    native::forget_the_parent();
}

}  // namespace

thread_handle start_thread(const std::string& name, std::size_t stack_size,
                           std::function<void()> body) {
    auto start = std::make_unique<thread_start>(thread_start{name, std::move(body)});
    if (!native::threads_inherit_environment) start->to_inherit = current_environment();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int failure = pthread_attr_setstacksize(
        &attributes, in_whole_pages(stack_size != 0 ? stack_size : default_stack_size()));
    pthread_t thread{};
    if (failure == 0) {
        const signals_blocked while_starting;
        failure = pthread_create(&thread, &attributes, run_thread, start.get());
    }
    pthread_attr_destroy(&attributes);
    if (failure != 0) {
        throw std::system_error{failure, std::generic_category(),
                                native::thread_refusal(stack_size)};
    }
    static_cast<void>(start.release());
    return std::bit_cast<thread_handle>(thread);
}

std::thread start_io_thread(std::function<void()> body) {
    const signals_blocked while_starting;
    return std::thread{std::move(body)};
}

void join(thread_handle thread) noexcept {
    int state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);  // unwinding from here would abort
    pthread_join(std::bit_cast<pthread_t>(thread), nullptr);
    pthread_setcancelstate(state, &state);
}

void detach(thread_handle thread) noexcept { pthread_detach(std::bit_cast<pthread_t>(thread)); }

bool stack_is_low() noexcept {
    auto& [own, is_known] = per_thread<stack_facts>();
    if (!std::exchange(is_known, true)) own = native::own_stack();
    return native::is_in_reserve(__builtin_frame_address(0),
                                 reinterpret_cast<std::uintptr_t>(own.data()), own.size());
}

std::size_t process_cpus() noexcept {
    std::size_t count = known_process_cpus.load(relaxed);
    if (count == 0) known_process_cpus.store(count = native::count_process_cpus(), relaxed);
    return count;
}

#ifndef __APPLE__  // see macos.cpp
bool call_at_thread_exit(void (*cleanup)(void*), void* data) noexcept {
    static constinit bool has_key = false;
    static constinit pthread_key_t key{};
    if (!has_key) has_key = pthread_key_create(&key, cleanup) == 0;
    return has_key && pthread_setspecific(key, data) == 0;
}
#endif

void* exchange_caught_exceptions(void* newest) noexcept {
    // The ABI's record of a thread's exceptions begins with this pointer.
    return std::exchange(*reinterpret_cast<void**>(__cxa_get_globals()), newest);
}

bool intercept_thread_exit() noexcept {
    if (std::current_exception()) return false;
    // What is being handled is the C library's, which aborts if a handler ends it.
    exchange_caught_exceptions(nullptr);
    return per_thread<exit_state>().must_end = true;
}

void run_or_abort(const std::function<void()>& body) {
    pthread_cleanup_push(abort_for_lost_thread, nullptr);
    body();
    pthread_cleanup_pop(0);
}

void test_cancellation() { pthread_testcancel(); }
bool thread_must_end() noexcept { return per_thread<exit_state>().must_end; }

signal_mask current_signal_mask() noexcept {
    sigset_t set;
    sigemptyset(&set);
    pthread_sigmask(SIG_BLOCK, nullptr, &set);
    for (const int fault : fault_signals) sigdelset(&set, fault);
    signal_mask mask;
    std::memcpy(mask.blocked.data(), &set, mask_bytes);
    return mask;
}

void set_signal_mask(const signal_mask& mask) noexcept {
    sigset_t set;
    sigemptyset(&set);
    std::memcpy(&set, mask.blocked.data(), mask_bytes);
    pthread_sigmask(SIG_SETMASK, &set, nullptr);
}

void block_asynchronous_signals() noexcept {
    const sigset_t blocked = asynchronous_signals();
    pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
}

char* map_aligned(std::size_t size, char* hint) {
    const auto map = [](char* at, std::size_t length, int flags) {
        void* memory =
            mmap(at, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
        if (memory == MAP_FAILED) throw std::bad_alloc{};  // NOLINT(performance-no-int-to-ptr)
        return static_cast<char*>(memory);
    };
    const auto misalignment = [size](char* at) {
        return reinterpret_cast<std::uintptr_t>(at) % size;
    };

    char* exact = map(hint, size, native::map_eagerly);
    if (misalignment(exact) == 0) return exact;
    munmap(exact, size);

    char* wide = map(nullptr, 2 * size, 0);
    const std::size_t excess = misalignment(wide);
    munmap(wide, size - excess);
    if (excess > 0) munmap(wide + 2 * size - excess, excess);
    return wide + size - excess;
}

void unmap(void* memory, std::size_t size) noexcept { munmap(memory, size); }

void count_forks() noexcept {
    [[maybe_unused]] static const int is_set = pthread_atfork(nullptr, nullptr, enter_child);
}

bool add_fork_handlers(const fork_handlers& handlers) noexcept {
    count_forks();  // first, since a child runs its handlers in this order
    return pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child) == 0;
}

void pin_library() noexcept {
    static constinit std::atomic<bool> pinned{false};  // orders nothing
    if (pinned.load(relaxed) || pinned.exchange(true, relaxed)) return;
    if (Dl_info module{}; dladdr(&pinned, &module) != 0) {
        // This fails for the program itself, which needs no pin.
        if (dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) {
            dlerror();  // NOLINT(concurrency-mt-unsafe): it is kept for each thread
        }
    }
}

}  // namespace platform
}  // namespace taskgate::detail
