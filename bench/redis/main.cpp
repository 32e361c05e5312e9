// A shared limit beside a plain Redis semaphore, on a server of its own.
// Usage: bench_redis [TASK_MICROSECONDS...]; the default is 0 100 1000 10000, and takes two
// minutes.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <taskgate/redis.hpp>
#include <taskgate/taskgate.hpp>

#include <shared_limit/redis_server.hpp>

#include "fleet.hpp"
#include "plain_client.hpp"

namespace {

using namespace std::chrono_literals;
using std::chrono::microseconds;
using steady = std::chrono::steady_clock;
namespace redis = taskgate::redis;

constexpr int shared_limit = 20;
constexpr int local_limit = 8;
constexpr auto lease = 1s;
constexpr auto warm_up = 150ms;
constexpr auto window = 400ms;
constexpr int rounds = 3;
/// The plain client is run with each pause between attempts, and its best result counts.
constexpr std::array plain_pauses{200us, 2000us, 20000us};

struct scoreboard {
    local::meter tasks;
    std::atomic<bool> finish{false};
};

/// Running totals, or what was added to them in a window.
struct totals {
    double seconds = 0;
    double tasks = 0;
    double scripts = 0;
    double commands = 0;
    double server_seconds = 0;

    [[nodiscard]] double rate() const { return tasks / seconds; }
};

totals read_totals(redis::detail::connection& server, const scoreboard& score) {
    const server_counters field{server};
    return {.seconds = std::chrono::duration<double>{steady::now().time_since_epoch()}.count(),
            .tasks = static_cast<double>(score.tasks.finished),
            .scripts = field("cmdstat_evalsha:calls="),
            .commands = field("total_commands_processed:"),
            .server_seconds = field("used_cpu_sys:") + field("used_cpu_user:")};
}

/// `work(process number, task, finish)` runs the task over and over until `finish`.
template <class Work>
totals measure(const std::string& url, int processes, microseconds task_time, const Work& work) {
    const local::shared<scoreboard> score;
    const auto task = [&] {
        score->tasks.enter();
        std::this_thread::sleep_for(task_time);
        score->tasks.leave();
    };
    auto workers = start(processes, [&](int number) { work(number, task, score->finish); });

    redis::detail::connection server{redis::detail::parse_url(url).server, 10s};
    std::this_thread::sleep_for(warm_up);
    const totals before = read_totals(server, *score);
    std::this_thread::sleep_for(window);
    const totals after = read_totals(server, *score);
    score->finish = true;
    join(workers);
    if (score->tasks.peak > shared_limit) throw std::runtime_error{"the limit was exceeded"};
    return {after.seconds - before.seconds, after.tasks - before.tasks,
            after.scripts - before.scripts, after.commands - before.commands,
            after.server_seconds - before.server_seconds};
}

auto gate_work(const std::string& url) {
    return [&url](int /*number*/, const auto& task, const std::atomic<bool>& finish) {
        taskgate::gate limit{
            {.concurrency = local_limit,
             .max_pending = 1024,
             .shared = redis::limit(url, "load", {.concurrency = shared_limit, .lease = lease})}};
        const std::jthread finisher{[&] {
            while (!finish) std::this_thread::sleep_for(50ms);
            limit.clear_queue();
        }};
        while (!finish) limit.post(task);
    };
}

auto plain_work(const std::string& url, microseconds pause) {
    return [&url, pause](int number, const auto& task, const std::atomic<bool>& finish) {
        std::array<std::jthread, local_limit> threads;
        int id = number * local_limit;
        for (std::jthread& thread : threads) {
            thread = std::jthread{[&, mine = std::to_string(id++)] {
                plain_client client{url, mine, shared_limit, pause};
                while (!finish) client.run(task);
            }};
        }
    };
}

totals median(std::vector<totals> runs) {
    std::ranges::sort(runs, {}, &totals::rate);
    return runs[runs.size() / 2];
}

void compare_throughput(const std::string& url, int processes, microseconds task_time) {
    std::vector<totals> gate_runs;
    std::map<microseconds, std::vector<totals>> plain_runs;
    for (int round = 0; round < rounds; ++round) {
        gate_runs.push_back(measure(url, processes, task_time, gate_work(url)));
        for (const microseconds pause : plain_pauses) {
            plain_runs[pause].push_back(measure(url, processes, task_time, plain_work(url, pause)));
        }
    }
    const totals gate = median(gate_runs);
    totals plain{.seconds = 1};
    for (const auto& [pause, runs] : plain_runs) {
        plain = std::ranges::max(plain, median(runs), {}, &totals::rate);
    }
    std::printf("| %ld | %d | %.0f | %.0f | %.2f", static_cast<long>(task_time.count()), processes,
                gate.rate(), plain.rate(), gate.rate() / plain.rate());
    const auto print_each = [&](double totals::* cost, double scale) {
        std::printf(" | %.3g / %.3g", gate.*cost * scale / gate.tasks,
                    plain.*cost * scale / plain.tasks);
    };
    print_each(&totals::scripts, 1);
    print_each(&totals::commands, 1);
    print_each(&totals::server_seconds, 1e6);
    std::printf(" |\n");
}

/// Two processes take one slot in turn; each holds it for 1 ms, while the other comes to wait.
/// `with_runner(number, use)` calls `use` with a function that runs a task in the slot.
template <class WithRunner>
void measure_hand_over(const char* title, const WithRunner& with_runner) {
    constexpr std::size_t hand_overs = 1000;
    struct baton {
        std::atomic<std::size_t> started{0};
        std::atomic<steady::time_point> ended{};
        std::array<steady::duration, hand_overs + 1> gaps{};
    };
    const local::shared<baton> shared;
    const std::function<void()> task = [&] {
        shared->gaps.at(shared->started++) = steady::now() - shared->ended.load();
        std::this_thread::sleep_for(1ms);
        shared->ended = steady::now();
    };
    auto pair = start(2, [&](int number) {
        with_runner(number, [&](const auto& run) {
            for (auto turn = static_cast<std::size_t>(number); turn <= hand_overs; turn += 2) {
                while (shared->started < turn) std::this_thread::sleep_for(200us);
                run(task);
            }
        });
    });
    join(pair);
    std::sort(shared->gaps.begin() + 1, shared->gaps.end());
    const auto gap = [&](std::size_t percentile) {
        return static_cast<long>(shared->gaps.at(hand_overs * percentile / 100) / 1us);
    };
    std::printf("| %s | %ld | %ld |\n", title, gap(50), gap(99));
}

void compare_hand_over(const std::string& url) {
    std::printf("\n| Hand-over between processes | Median, us | 99th percentile, us |\n");
    std::printf("|---|---|---|\n");
    measure_hand_over("taskgate", [&](int /*number*/, const auto& use) {
        taskgate::gate limit{
            {.shared = redis::limit(url, "baton", {.concurrency = 1, .lease = lease})}};
        use([&](const auto& task) { limit.spawn(task).get(); });
    });
    for (const microseconds pause : {plain_pauses[0], plain_pauses[1]}) {
        const std::string title = "plain, pausing " + std::to_string(pause.count()) + " us";
        measure_hand_over(title.c_str(), [&](int number, const auto& use) {
            plain_client client{url, std::to_string(number), 1, pause};
            use([&](const auto& task) { client.run(task); });
        });
    }
}

}  // namespace

int main(int count, char** arguments) try {
    std::vector<std::string> task_times(arguments + 1, arguments + count);
    if (task_times.empty()) task_times = {"0", "100", "1000", "10000"};

    const local::redis_server server;
    const std::string url = server.url();
    std::this_thread::sleep_for(lease + 1s);  // a new server grants nothing at first

    std::printf(
        "Shared limit %d, %d at once in a process. Costs are per task: taskgate / plain.\n\n"
        "| Task, us | Processes | taskgate, tasks/s | Plain, tasks/s | Ratio | Round trips | "
        "Server commands | Server CPU, us |\n|---|---|---|---|---|---|---|---|\n",
        shared_limit, local_limit);
    for (const std::string& task_time : task_times) {
        for (const int processes : {1, 4, 16}) {
            compare_throughput(url, processes, microseconds{std::stol(task_time)});
        }
    }
    compare_hand_over(url);
} catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\nUsage: bench_redis [TASK_MICROSECONDS...]\n", failure.what());
    return 1;
}
