#include "harness.hpp"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <latch>
#include <thread>

#include <oneapi/tbb/version.h>

namespace bench {
namespace {

constexpr seconds least_time = 25ms;

seconds time_of(const std::function<void()>& body) {
    const auto start = clock::now();
    body();
    return clock::now() - start;
}

/// From the first thread's start to the last one's end. Making the threads is not counted.
seconds time_together(std::size_t threads, const std::function<void()>& body) {
    if (threads == 1) return time_of(body);
    std::vector<clock::time_point> starts(threads);
    std::vector<clock::time_point> ends(threads);
    std::latch ready{static_cast<std::ptrdiff_t>(threads)};
    std::vector<std::jthread> team;
    team.reserve(threads);
    for (std::size_t i = 0; i < threads; ++i) {
        team.emplace_back([&, i] {
            ready.arrive_and_wait();
            starts[i] = clock::now();
            body();
            ends[i] = clock::now();
        });
    }
    team.clear();
    return std::ranges::max(ends) - std::ranges::min(starts);
}

/// What `burn(1)` takes on this machine: the median, since the clock speed wanders.
seconds burn_unit() {
    constexpr std::size_t micros = 500;
    std::vector<seconds> tries(21);
    std::ranges::generate(tries, [] { return time_of([] { burn(micros); }); });
    std::ranges::sort(tries);
    return tries[tries.size() / 2] / micros;
}

/// Linking Folly can replace `malloc` for every contender.
std::string allocator() {
    Dl_info library{};
    if (dladdr(dlsym(RTLD_DEFAULT, "malloc"), &library) == 0) return "unknown";
    return std::filesystem::path{library.dli_fname}.filename();
}

}  // namespace

void add(const std::string& name, const std::function<void(State&)>& body) {
    benchmark::RegisterBenchmark(name.c_str(), body)
        ->UseManualTime()
        ->MinTime(least_time.count())
        ->Unit(benchmark::kMillisecond);
}

std::string param(const std::string& name, std::size_t value) {
    return name + ":" + std::to_string(value);
}

void require(bool holds, const char* what) {
    if (holds) return;
    std::cerr << "check failed: " << what << '\n';
    std::_Exit(EXIT_FAILURE);
}

seconds time_batches(State& state, std::size_t tasks, const std::function<void(std::size_t)>& batch,
                     std::size_t producers) {
    require(tasks % producers == 0, "the producers have equal shares");
    const auto run = [&] { return time_together(producers, [&] { batch(tasks / producers); }); };
    run();
    seconds total{};
    while (state.KeepRunning()) {
        const seconds time = run();
        state.SetIterationTime(time.count());
        total += time;
    }
    return total / state.iterations();
}

seconds time_once(State& state, const std::function<void()>& body) {
    seconds time{};
    while (state.KeepRunning()) {
        time = time_of(body);
        // Any less, and Google Benchmark would repeat the case, with its peak memory already set.
        state.SetIterationTime(std::max(time, least_time).count());
    }
    return time;
}

seconds cpu_time_of(const std::function<void()>& body) {
    const std::clock_t before = std::clock();
    body();
    return seconds{static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC};
}

void measure_speed(State& state, std::size_t tasks, const std::function<void(std::size_t)>& batch,
                   std::size_t producers) {
    report_speed(state, time_batches(state, tasks, batch, producers), tasks);
}

void measure_computing(State& state, std::size_t micros,
                       const std::function<void(std::size_t)>& batch, std::size_t producers) {
    const std::size_t per_core = 50'000 / std::max<std::size_t>(micros, 2);
    const seconds ideal = burn_unit() * micros * per_core;
    state.counters["percent_of_ideal"] =
        100 * ideal / time_batches(state, per_core * cores(), batch, producers);
}

void measure_blocking(State& state, std::size_t limit, std::size_t rounds,
                      const std::function<void(std::size_t)>& batch) {
    batch(limit);  // lets a contender that starts its threads on demand start them
    const seconds time = time_once(state, [&] { batch(limit * rounds); });
    state.counters["percent_of_ideal"] = 100 * seconds{nap} * rounds / time;
}

void measure_latency(State& state, std::size_t count, seconds patience,
                     const std::function<seconds()>& sample) {
    for (int warm_up = 0; warm_up < 10; ++warm_up) sample();
    std::vector<seconds> samples;
    samples.reserve(count);
    time_once(state, [&] {
        const auto end = clock::now() + patience;
        while (samples.size() < count && clock::now() < end) samples.push_back(sample());
    });
    report_percentiles(state, std::move(samples));
}

void report_speed(State& state, seconds time, std::size_t tasks) {
    state.counters["ns_per_task"] = time / 1ns / static_cast<double>(tasks);
}

void report_percentiles(State& state, std::vector<seconds> samples) {
    std::ranges::sort(samples);
    state.counters["median_us"] = samples[samples.size() / 2] / 1us;
    state.counters["p99_us"] = samples[samples.size() * 99 / 100] / 1us;
}

std::size_t cores() {
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "the CPU affinity can be read");
    return static_cast<std::size_t>(CPU_COUNT(&allowed));
}

double process_status(std::string_view field) {
    std::ifstream status{"/proc/self/status"};
    std::string line;
    while (std::getline(status, line) && !line.starts_with(field)) continue;
    require(status.good(), "/proc/self/status has the field");
    return std::stod(line.substr(field.size() + 1));
}

void burn(std::size_t micros) {
    std::uint64_t value = micros;
    for (std::size_t step = 0; step < micros * 1000; ++step) value = value * value + 1;
    benchmark::DoNotOptimize(value);
}

std::uint64_t blocking::operator()(std::uint64_t number) const {
    std::this_thread::sleep_for(nap);
    return number;
}

void tally::finish() {
    const std::lock_guard lock{mutex_};  // held while notifying, since the waiter destroys this
    done_ = true;
    finished_.notify_one();
}

void tally::wait() {
    std::unique_lock lock{mutex_};
    finished_.wait(lock, [&] { return done_; });
    require(left_ == 0, "every task ran once");
}

}  // namespace bench

int main(int argc, char** argv) {
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return EXIT_FAILURE;
    benchmark::AddCustomContext("allocator", bench::allocator());
    benchmark::AddCustomContext("compiler", TASKGATE_BENCH_COMPILER);
    benchmark::AddCustomContext("linkage", TASKGATE_BENCH_LINKAGE);
    benchmark::AddCustomContext("onetbb", TBB_runtime_version());
    bench::add_cases();
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
}
