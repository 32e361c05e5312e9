// Four processes, each willing to make 8 calls at once, share a limit of 5.

#include <chrono>
#include <exception>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include <taskgate/redis.hpp>
#include <taskgate/taskgate.hpp>

#include "processes.hpp"
#include "redis_server.hpp"

using namespace std::chrono_literals;

namespace {

constexpr int processes = 4;
constexpr int local_limit = 8;
constexpr int shared_limit = 5;
constexpr int calls_each = 50;

void make_calls(int number, const std::string& url, local::meter& everyone) {
    local::meter mine;
    taskgate::gate limit{{
        .concurrency = local_limit,
        .shared =
            taskgate::redis::limit(url, "payments", {.concurrency = shared_limit, .lease = 1s}),
    }};

    const auto tokens = limit.map(std::vector(calls_each, 20ms), [&](auto time_of_call) {
        everyone.enter();
        mine.enter();
        std::this_thread::sleep_for(time_of_call);
        mine.leave();
        everyone.leave();
        return taskgate::redis::fencing_token();
    });

    std::cout << "process " << number << ": " << mine.finished << " calls, at most " << mine.peak
              << " at once, last fencing token " << tokens.back() << '\n'
              << std::flush;
}

}  // namespace

int main() try {
    const local::redis_server server;
    std::cout << "Started Redis at " << server.url()
              << ". A new server grants nothing for one lease, here 1 s.\n"
              << std::flush;

    const local::shared<local::meter> everyone;
    std::vector<local::process> workers;
    workers.reserve(processes);
    for (int number = 1; number <= processes; ++number) {
        workers.emplace_back([&] { make_calls(number, server.url(), *everyone); });
    }
    bool succeeded = true;
    for (local::process& worker : workers) succeeded = worker.join() && succeeded;

    std::cout << "together:  " << everyone->finished << " calls, at most " << everyone->peak
              << " at once; the shared limit is " << shared_limit
              << ", and the local ones add up to " << processes * local_limit << '\n';
    return succeeded && everyone->peak <= shared_limit ? 0 : 1;
} catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
}
