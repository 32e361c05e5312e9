// The platform layer on Windows 10 and later: threads, their environment, memory and the process.

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <new>
#include <utility>

#include <taskgate/detail/sync.hpp>

#include "environment.hpp"
#include "io_thread.hpp"
#include "memory.hpp"
#include "native.hpp"
#include "process.hpp"
#include "thread.hpp"
#include "windows_api.hpp"

namespace taskgate::detail::platform {
namespace {

/// A new thread inherits nothing on Windows, so it is given its starter's environment.
struct thread_start {
    std::wstring name;
    std::function<void()> body;
    thread_environment environment = current_environment();
};

struct thread_end {
    void (*cleanup)(void*) = nullptr;
    void* data = nullptr;
    bool is_in_body = false;
    bool has_come = false;
};

DWORD WINAPI run_thread(void* given) noexcept {
    const std::unique_ptr<thread_start> start{static_cast<thread_start*>(given)};
    if (const auto describe = system_function<HRESULT WINAPI(HANDLE, PCWSTR)>(
            L"kernelbase.dll", "SetThreadDescription")) {
        describe(GetCurrentThread(), start->name.c_str());
    }
    set_environment(start->environment);
    run_or_abort(start->body);
    return 0;
}

/// The loader calls this as any thread ends. Fiber-local storage would be simpler, but its callback
/// also runs when a fiber is deleted, on whichever thread does that.
void NTAPI on_loader_event(void* /*module*/, DWORD event, void* /*reserved*/) {
    if (event != DLL_THREAD_DETACH) return;
    const thread_end end = std::exchange(per_thread<thread_end>(), {.has_come = true});
    // Nothing was unwound, so gates point into the dead stack.
    if (end.is_in_body) abort_with("a task ended its thread with ExitThread or _endthreadex");
    if (end.cleanup != nullptr) end.cleanup(end.data);
}

std::size_t default_stack_size() noexcept {
    constexpr std::size_t least = std::size_t{8} << 20;
    constexpr std::size_t taken_by_the_system = std::size_t{64} << 10;
    const auto* program = reinterpret_cast<const char*>(GetModuleHandleW(nullptr));
    const auto* headers = reinterpret_cast<const IMAGE_NT_HEADERS*>(
        program + reinterpret_cast<const IMAGE_DOS_HEADER*>(program)->e_lfanew);
    return std::max<std::size_t>(least, headers->OptionalHeader.SizeOfStackReserve) +
           taken_by_the_system;
}

HANDLE handle_of(thread_handle thread) noexcept { return reinterpret_cast<HANDLE>(thread); }

/// The kernel's SYSTEM_THREAD_INFORMATION, which SDKs declare in different ways.
struct kernel_thread {
    std::array<LARGE_INTEGER, 3> times;
    ULONG wait_time;
    std::array<void*, 3> start_and_ids;
    std::array<LONG, 2> priorities;
    ULONG context_switches;
    ULONG state;
    ULONG wait_reason;
};

/// 0 if the process's threads are in several groups of processors.
DWORD_PTR process_affinity() noexcept {
    DWORD_PTR of_process = 0;
    DWORD_PTR of_system = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &of_process, &of_system);
    return of_process;
}

/// The CPUs that a cap on the process's job is worth, as in a container.
std::size_t job_cpu_quota() noexcept {
    constexpr DWORD hard_cap =
        JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    constexpr std::size_t whole_machine = 10'000;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION cap{};
    if (!QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &cap, sizeof cap,
                                   nullptr) ||
        (cap.ControlFlags & hard_cap) != hard_cap) {
        return std::numeric_limits<std::size_t>::max();
    }
    const std::size_t share =
        std::size_t{cap.CpuRate} * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return (share + whole_machine - 1) / whole_machine;
}

char* allocate_pages(void* at, std::size_t size, DWORD steps) noexcept {
    return static_cast<char*>(VirtualAlloc(at, size, steps, PAGE_READWRITE));
}

}  // namespace

// The linker gathers the sections from .CRT$XLA to .CRT$XLZ into the loader's list of callbacks.
#ifdef _MSC_VER
#ifdef _M_IX86
#pragma comment(linker, "/include:__tls_used")
#pragma comment(linker, "/include:_taskgate_loader_callback")
#else
#pragma comment(linker, "/include:_tls_used")
#pragma comment(linker, "/include:taskgate_loader_callback")
#endif
#pragma section(".CRT$XLY", read)
#define TASKGATE_LOADER_CALLBACK __declspec(allocate(".CRT$XLY"))
#else
#define TASKGATE_LOADER_CALLBACK __attribute__((section(".CRT$XLY"), used))
#endif
extern "C" TASKGATE_LOADER_CALLBACK const PIMAGE_TLS_CALLBACK taskgate_loader_callback =
    on_loader_event;

thread_handle start_thread(const std::string& name, std::size_t stack_size,
                           std::function<void()> body) {
    auto start = std::make_unique<thread_start>(thread_start{to_utf16(name), std::move(body)});
    const HANDLE thread =
        CreateThread(nullptr, stack_size != 0 ? stack_size : default_stack_size(), run_thread,
                     start.get(), STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
    if (thread == nullptr) {
        const DWORD cause = GetLastError();
        throw_windows_error(cause, native::thread_refusal(stack_size));
    }
    static_cast<void>(start.release());
    return static_cast<thread_handle>(reinterpret_cast<std::uintptr_t>(thread));
}

std::thread start_io_thread(std::function<void()> body) { return std::thread{std::move(body)}; }

void join(thread_handle thread) noexcept {
    WaitForSingleObject(handle_of(thread), INFINITE);
    detach(thread);
}

void detach(thread_handle thread) noexcept { CloseHandle(handle_of(thread)); }

thread_id this_thread_id() noexcept { return GetCurrentThreadId(); }

// The documented way to a thread's state lists every thread of the machine.
bool is_runnable(thread_id thread) noexcept {
    constexpr int system_thread_information = 40;
    constexpr ULONG terminated = 4;
    constexpr ULONG waiting = 5;
    static const auto query = system_function<LONG NTAPI(HANDLE, int, void*, ULONG, ULONG*)>(
        L"ntdll.dll", "NtQueryInformationThread");
    const owned_handle opened{
        OpenThread(THREAD_QUERY_INFORMATION, FALSE, static_cast<DWORD>(thread))};
    kernel_thread facts{};
    return opened && query != nullptr &&
           query(opened.get(), system_thread_information, &facts, sizeof facts, nullptr) == 0 &&
           facts.state != waiting && facts.state != terminated;
}

bool stack_is_low() noexcept {
    ULONG_PTR lowest = 0;
    ULONG_PTR highest = 0;
    GetCurrentThreadStackLimits(&lowest, &highest);
    return native::is_in_reserve(&lowest, lowest, highest - lowest);
}

bool call_at_thread_exit(void (*cleanup)(void*), void* data) noexcept {
    thread_end& end = per_thread<thread_end>();
    end.cleanup = cleanup;
    end.data = data;
    return !end.has_come;
}

int rank_of(const thread_priority& priority) noexcept { return -priority.nice; }

thread_priority current_priority() noexcept {
    return {.nice = -GetThreadPriority(GetCurrentThread())};
}

// A thread's CPUs are all in one group, and each group has one word of `affinity`.
thread_environment current_environment() noexcept {
    thread_environment current;
    if (GROUP_AFFINITY cpus{}; GetThreadGroupAffinity(GetCurrentThread(), &cpus)) {
        current.affinity[cpus.Group] = cpus.Mask;
    }
    current.priority = current_priority();
    current.floating_point_mode = native::floating_point_mode();
    return current;
}

void set_environment(const thread_environment& wanted) noexcept {
    const thread_environment current = current_environment();
    for (WORD group = 0; group < wanted.affinity.size(); ++group) {
        const std::uint64_t mask = wanted.affinity[group];
        if (mask == 0 || mask == current.affinity[group]) continue;
        GROUP_AFFINITY cpus{};
        cpus.Group = group;
        cpus.Mask = static_cast<KAFFINITY>(mask);
        SetThreadGroupAffinity(GetCurrentThread(), &cpus, nullptr);
    }
    if (current.priority != wanted.priority) {
        SetThreadPriority(GetCurrentThread(), -wanted.priority.nice);
    }
    native::set_floating_point_mode(wanted.floating_point_mode);
}

void use_process_affinity() noexcept {
    if (const DWORD_PTR mask = process_affinity()) SetThreadAffinityMask(GetCurrentThread(), mask);
}

std::size_t cpus_in(const thread_environment& environment) noexcept {
    static const std::size_t quota = job_cpu_quota();
    return native::cpus_within(environment, quota);
}

std::size_t process_cpus() noexcept {
    static const std::size_t count = [] {
        thread_environment of_process;
        const DWORD_PTR mask = process_affinity();
        of_process.affinity[0] = mask != 0 ? mask : ~std::uint64_t{0};
        return cpus_in(of_process);
    }();
    return count;
}

// Any mapping begins at a multiple of 64 KiB. For more, a part of a mapping cannot be given back,
// so this finds a wide gap and then asks for its aligned part, which another thread may take first.
char* map_aligned(std::size_t size, char* /*hint*/) {
    const auto misalignment = [size](char* at) {
        return reinterpret_cast<std::uintptr_t>(at) % size;
    };
    for (char* place = nullptr;;) {
        if (char* const exact = allocate_pages(place, size, MEM_RESERVE | MEM_COMMIT)) {
            if (misalignment(exact) == 0) return exact;
            unmap(exact, size);
        } else if (GetLastError() != ERROR_INVALID_ADDRESS) {
            throw std::bad_alloc{};
        }
        char* const wide = allocate_pages(nullptr, 2 * size, MEM_RESERVE);
        if (wide == nullptr) throw std::bad_alloc{};
        unmap(wide, 2 * size);
        place = wide + size - misalignment(wide);
    }
}

void unmap(void* memory, std::size_t /*size*/) noexcept { VirtualFree(memory, 0, MEM_RELEASE); }

void pin_library() noexcept {
    static constinit std::atomic<bool> pinned{false};  // orders nothing
    if (pinned.load(relaxed) || pinned.exchange(true, relaxed)) return;
    HMODULE module = nullptr;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       reinterpret_cast<LPCWSTR>(&pinned), &module);
}

bool other_threads_were_killed() noexcept {
    static const auto is_shutting_down =
        system_function<BOOLEAN NTAPI()>(L"ntdll.dll", "RtlDllShutdownInProgress");
    return is_shutting_down != nullptr && is_shutting_down() != 0;
}

// Windows has no fork, so no handler is ever due.
void count_forks() noexcept {}
bool add_fork_handlers(const fork_handlers& /*handlers*/) noexcept { return true; }

// It delivers no signal to a running thread: Ctrl-C gets a new one. So every mask is the empty one.
signal_mask current_signal_mask() noexcept { return {}; }
void set_signal_mask(const signal_mask& /*mask*/) noexcept {}
void block_asynchronous_signals() noexcept {}

// It neither cancels a thread nor unwinds one that exits. `on_loader_event` reports such an exit.
void* exchange_caught_exceptions(void* /*newest*/) noexcept { return nullptr; }
bool intercept_thread_exit() noexcept { return false; }

void run_or_abort(const std::function<void()>& body) {
    const bool was_in_body = std::exchange(per_thread<thread_end>().is_in_body, true);
    body();
    per_thread<thread_end>().is_in_body = was_in_body;
}

void test_cancellation() {}
bool thread_must_end() noexcept { return false; }

}  // namespace taskgate::detail::platform
