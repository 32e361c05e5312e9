#include "pause.hpp"

#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <thread>

namespace bench {
namespace {

constexpr std::chrono::microseconds pause_length = 1ms;

/// The CPU time of the process's other threads. The process's own clock will not do: it counts a
/// running thread only up to the scheduler's last tick, which may be longer ago than the pause.
class other_threads_cpu {
public:
    other_threads_cpu() {
        for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
            const int id = std::stoi(task.path().filename());
            // Linux's number for a thread's clock. `pthread_getcpuclockid` would need its handle.
            if (id != gettid()) threads_.push_back({~id * 8 + 6});
        }
    }

    /// What the threads have used since the last call.
    seconds lap() {
        seconds used{};
        for (auto& [clock_id, total] : threads_) {
            timespec now{};
            if (clock_gettime(clock_id, &now) != 0) continue;  // the thread has ended
            const auto new_total = now.tv_sec * 1s + now.tv_nsec * 1ns;
            used += new_total - total;
            total = new_total;
        }
        return used;
    }

private:
    struct thread {
        clockid_t clock_id;
        std::chrono::nanoseconds total{};
    };

    std::vector<thread> threads_;
};

struct cpu_use {
    seconds used{};
    seconds elapsed{};

    void add_sleep(other_threads_cpu& threads, std::chrono::microseconds length) {
        const auto start = clock::now();
        std::this_thread::sleep_for(length);
        used += threads.lap();
        elapsed += clock::now() - start;
    }
};

/// Has pauses of its own, since reading the clocks would disturb those before the timed samples.
void report_idle_cpu(State& state, const std::function<seconds()>& sample) {
    cpu_use early;
    cpu_use late;
    for (int pauses = 0; pauses < 100; ++pauses) {
        other_threads_cpu threads;
        sample();
        threads.lap();
        early.add_sleep(threads, pause_length * 3 / 4);
        late.add_sleep(threads, pause_length / 4);
    }
    state.counters["pause_cpu_percent"] =
        100 * (early.used + late.used) / (early.elapsed + late.elapsed);
    state.counters["late_pause_cpu_percent"] = 100 * late.used / late.elapsed;
}

}  // namespace

void measure_after_pause(State& state, std::size_t count, const std::function<seconds()>& sample) {
    measure_latency(state, count, 1s, [&] {
        std::this_thread::sleep_for(pause_length);
        return sample();
    });
    report_idle_cpu(state, sample);
}

}  // namespace bench
