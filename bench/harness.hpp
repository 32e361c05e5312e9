#pragma once

// What every suite shares: naming cases, timing them, and checking that their work was done.
//
// A benchmark is named `<case>/<contender>`, and its counters are its figures. The contender is
// `taskgate.<verb>`, a peer, or `reference.<name>` for a yardstick that is not compared against.

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <benchmark/benchmark.h>

namespace bench {

using namespace std::chrono_literals;
using benchmark::State;
using clock = std::chrono::steady_clock;
using seconds = std::chrono::duration<double>;

/// Each suite is a program that defines this.
void add_cases();

void add(const std::string& name, const std::function<void(State&)>& body);
/// "name:value"
std::string param(const std::string& name, std::size_t value);
/// Ends the program if `holds` is false, so that no figure comes from work that went wrong.
void require(bool holds, const char* what);

/// Runs `batch` once to warm up, then as often as Google Benchmark asks, on `producers` threads at
/// once. Each call gets its share of `tasks`. Returns the mean real time of a batch.
seconds time_batches(State& state, std::size_t tasks, const std::function<void(std::size_t)>& batch,
                     std::size_t producers = 1);
/// For a case that must not be repeated in one process. Returns the real time of `body`.
seconds time_once(State& state, const std::function<void()>& body);
/// The CPU time of the whole process while `body` runs.
seconds cpu_time_of(const std::function<void()>& body);

/// As `time_batches`, and reports `ns_per_task`.
void measure_speed(State& state, std::size_t tasks, const std::function<void(std::size_t)>& batch,
                   std::size_t producers = 1);
/// Reports `percent_of_ideal` for batches of `burn(micros)` that keep every core busy.
void measure_computing(State& state, std::size_t micros,
                       const std::function<void(std::size_t)>& batch, std::size_t producers = 1);
/// Reports `percent_of_ideal` for `rounds` times `limit` tasks of one `nap` each.
void measure_blocking(State& state, std::size_t limit, std::size_t rounds,
                      const std::function<void(std::size_t)>& batch);
/// Reports the median and 99th percentile of up to `count` samples, taken within `patience`.
void measure_latency(State& state, std::size_t count, seconds patience,
                     const std::function<seconds()>& sample);
void report_speed(State& state, seconds time, std::size_t tasks);
void report_percentiles(State& state, std::vector<seconds> samples);

/// The cores that this process may use.
std::size_t cores();
/// A number from /proc/self/status, such as "Threads".
double process_status(std::string_view field);
inline double resident_bytes() { return process_status("VmRSS") * 1024; }
inline double peak_bytes() { return process_status("VmHWM") * 1024; }
inline constexpr double mebibyte = 1 << 20;

/// A fixed chain of multiplications, which takes `micros` microseconds at 4 GHz. It does not watch
/// the clock, or time spent preempted would count as work.
void burn(std::size_t micros);

// The work of a batch is a function of the task's number, from 1 up, and returns that number.

inline constexpr std::uint64_t sum_to(std::uint64_t last) { return last * (last + 1) / 2; }

struct trivial {
    std::uint64_t operator()(std::uint64_t number) const { return number; }
};

struct computing {
    std::size_t micros;
    std::uint64_t operator()(std::uint64_t number) const {
        burn(micros);
        return number;
    }
};

inline constexpr auto nap = 10ms;

struct blocking {
    std::uint64_t operator()(std::uint64_t number) const;
};

/// How every contender's tasks without a result are awaited: each subtracts its number.
class tally {
public:
    explicit tally(std::uint64_t tasks) : left_{sum_to(tasks)} {}

    void count(std::uint64_t number) {
        // Orders every task's writes before the last task's, which passes them to the waiter.
        if (left_.fetch_sub(number, std::memory_order_acq_rel) == number) finish();
    }
    void wait();

private:
    void finish();

    alignas(64) std::atomic<std::uint64_t> left_;  // a line apart from the producer's stack
    alignas(64) std::mutex mutex_;
    std::condition_variable finished_;
    bool done_ = false;
};

}  // namespace bench
