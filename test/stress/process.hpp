#pragma once

// Looking at this process, and upsetting it. None of it needs doctest or taskgate.

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../emulator.hpp"
#include "../sanitizers.hpp"

namespace stress {

/// A sanitizer holds freed memory back, so under one the resident size says nothing. Under an
/// emulator it is the emulator's.
#ifdef TASKGATE_TEST_SANITIZED
inline constexpr bool measures_memory = false;
#else
inline const bool measures_memory = !support::is_emulated;
#endif

/// ThreadSanitizer cannot follow the algorithms of a oneTBB that was built without it.
#ifdef TASKGATE_TEST_THREAD_SANITIZED
inline constexpr bool thread_sanitized = true;
#else
inline constexpr bool thread_sanitized = false;
#endif

/// A check that allocates nothing and works on any thread. It aborts, so a debugger or a core file
/// shows the moment of the fault.
inline void insist(bool holds, const char* promise) noexcept {
    if (holds) return;
    std::fprintf(stderr, "Broken promise: %s\n", promise);
    std::abort();
}

/// A field of a thread's status in /proc. Empty if the thread has ended.
inline std::string thread_status(pid_t thread, const std::string& name) {
    const std::string path = "/proc/self/task/" + std::to_string(thread) + "/status";
    std::FILE* file = std::fopen(path.c_str(), "re");
    if (file == nullptr) return "";
    std::string text(8192, '\n');
    text.resize(1 + std::fread(&text[1], 1, text.size() - 1, file));
    std::fclose(file);
    const std::size_t line = text.find("\n" + name + ":\t");
    if (line == std::string::npos) return "";
    const std::size_t value = line + name.size() + 3;
    return text.substr(value, text.find('\n', value) - value);
}

inline long status_field(const std::string& name) {
    return std::stol(thread_status(getpid(), name));
}

inline long resident_kilobytes() { return status_field("VmRSS"); }
inline long mapped_kilobytes() { return status_field("VmSize"); }
inline long thread_count() { return status_field("Threads"); }

template <class Visit>
void for_each_thread(Visit visit) {
    DIR* threads = opendir("/proc/self/task");
    insist(threads != nullptr, "/proc is mounted");
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread reads this stream
    while (const dirent* entry = readdir(threads)) {
        const auto thread = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
        if (thread != 0) visit(thread);
    }
    closedir(threads);
}

inline std::vector<pid_t> library_threads() {
    std::vector<pid_t> found;
    for_each_thread([&](pid_t thread) {
        if (thread_status(thread, "Name").starts_with("taskgate")) found.push_back(thread);
    });
    return found;
}

inline long library_threads_open_to(int signal) {
    return std::ranges::count_if(library_threads(), [signal](pid_t thread) {
        const std::string blocked = thread_status(thread, "SigBlk");
        return !blocked.empty() && (std::stoull(blocked, nullptr, 16) >> (signal - 1) & 1) == 0;
    });
}

inline void send_signal(pid_t thread, int signal) { syscall(SYS_tgkill, getpid(), thread, signal); }

inline void pin_to_one_cpu() {
    cpu_set_t one{};
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    insist(sched_setaffinity(0, sizeof one, &one) == 0, "a thread can pin itself");
}

inline std::size_t own_stack_size() {
    pthread_attr_t attributes;
    insist(pthread_getattr_np(pthread_self(), &attributes) == 0, "a thread can find its stack");
    std::size_t size = 0;
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_destroy(&attributes);
    return size;
}

/// Signals every thread of this process in turn, until it is destroyed. The signal interrupts
/// system calls, and its handler sleeps, so threads also lose their core at arbitrary instructions.
class signal_storm {
public:
    signal_storm() {
        struct sigaction action{};
        action.sa_handler = doze;
        sigaction(SIGUSR1, &action, nullptr);
        sender_ = std::jthread{[](std::stop_token stop) {
            while (!stop.stop_requested()) signal_each_thread();
        }};
    }

private:
    static void doze(int /*signal*/) {
        const int interrupted_errno = errno;
        const timespec moment{0, 1000};
        nanosleep(&moment, nullptr);
        errno = interrupted_errno;
    }

    static void signal_each_thread() {
        for_each_thread([](pid_t thread) {
            if (thread == gettid()) return;
            send_signal(thread, SIGUSR1);
            std::this_thread::sleep_for(std::chrono::microseconds{10});
        });
    }

    std::jthread sender_;
};

}  // namespace stress
