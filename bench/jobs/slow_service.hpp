#pragma once

// The service of the client job, which runs on loopback in a process of its own, and a blocking
// client library for it.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/read.hpp>
#include <asio/write.hpp>

#include "../../examples/shared_limit/processes.hpp"
#include "../harness.hpp"

namespace bench {

/// What the service asks of its clients.
struct service_terms {
    static constexpr std::size_t at_once = 32;
    static constexpr std::size_t starts = 100;  // in any window of length `per`
    static constexpr auto per = 100ms;
    static constexpr int attempts = 4;
    static constexpr auto backoff = 10ms;
};

/// The service could not answer this time. Another attempt may succeed.
struct unavailable : std::runtime_error {
    unavailable() : runtime_error{"the service is unavailable"} {}
};

/// Answers each of the requests from 0 up in 5 to 35 ms, but fails the first attempt of one in 50.
class slow_service {
    using tcp = asio::ip::tcp;

public:
    explicit slow_service(std::size_t requests)
        : plans_{plan(requests)}, server_{[this] { serve(); }} {}

    [[nodiscard]] static std::uint64_t answer_to(std::size_t request) { return 3 * request + 1; }
    [[nodiscard]] bool terms_were_kept() const { return !*terms_broken_; }

    /// Makes one attempt, over a connection that is kept for later calls. Throws `unavailable`.
    std::uint64_t call(std::size_t request) {
        tcp::socket connection = idle_connection();
        std::uint64_t reply = no_answer;
        asio::write(connection, asio::buffer(&request, sizeof request));
        asio::read(connection, asio::buffer(&reply, sizeof reply));
        const std::lock_guard lock{mutex_};
        idle_.push_back(std::move(connection));
        if (reply == no_answer) throw unavailable{};
        return reply;
    }

private:
    static constexpr std::uint64_t no_answer = 0;

    struct request_plan {
        std::chrono::milliseconds delay;
        bool fails;
    };

    static std::vector<request_plan> plan(std::size_t requests) {
        std::mt19937 random{3};  // NOLINT(bugprone-random-generator-seed): reproducible
        std::vector<request_plan> plans(requests);
        for (request_plan& each : plans) each = {5ms + random() % 31 * 1ms, random() % 50 == 0};
        return plans;
    }

    tcp::socket idle_connection() {
        if (const std::lock_guard lock{mutex_}; !idle_.empty()) {
            tcp::socket connection = std::move(idle_.back());
            idle_.pop_back();
            return connection;
        }
        tcp::socket connection{context_};
        connection.connect(listener_.local_endpoint());
        return connection;
    }

    // The rest runs in the server's process, until that is killed.

    void serve() {
        asio::io_context own_context;  // the inherited one shares its epoll set with the client
        for (;;) {
            std::thread{[this, client = listener_.accept(own_context)]() mutable {
                std::size_t request = 0;
                asio::error_code closed;
                while (asio::read(client, asio::buffer(&request, sizeof request), closed) != 0) {
                    const std::uint64_t reply = handle(request);
                    asio::write(client, asio::buffer(&reply, sizeof reply));
                }
            }}.detach();
        }
    }

    std::uint64_t handle(std::size_t request) {
        std::unique_lock lock{mutex_};
        const auto now = clock::now();
        while (!arrivals_.empty() && arrivals_.front() <= now - service_terms::per) {
            arrivals_.pop_front();
        }
        arrivals_.push_back(now);
        // Calls that were under way when a window began may arrive within it.
        const std::size_t allowed = service_terms::starts + service_terms::at_once;
        if (++active_ > service_terms::at_once || arrivals_.size() > allowed) *terms_broken_ = true;
        const bool fails = std::exchange(plans_.at(request).fails, false);
        lock.unlock();
        std::this_thread::sleep_for(plans_[request].delay);
        lock.lock();
        --active_;
        return fails ? no_answer : answer_to(request);
    }

    asio::io_context context_;
    tcp::acceptor listener_{context_, {asio::ip::address_v4::loopback(), 0}};
    std::mutex mutex_;
    std::vector<tcp::socket> idle_;
    std::vector<request_plan> plans_;
    std::deque<clock::time_point> arrivals_;
    std::size_t active_ = 0;
    local::shared<std::atomic<bool>> terms_broken_;
    local::process server_;  // last, since it forks
};

}  // namespace bench
