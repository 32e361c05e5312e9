#pragma once

// What a user writes who has no gate: a pool with a priority queue, and semaphores, a rate window
// and a watchdog around each task. It pays only for the policies that are on.

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <queue>
#include <stop_token>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "harness.hpp"
#include "job.hpp"

namespace bench {

/// Which policies a case turns on. The limits are real but roomy, so a task costs only its checks.
struct policies {
    bool priority = false;
    bool weight = false;
    bool key = false;
    bool rate = false;
    bool stop = false;
    bool deadline = false;
    bool timeout = false;
    bool retry = false;

    static constexpr std::size_t limit = 8;
    static constexpr std::size_t capacity = 16;
    static constexpr std::size_t per_key = 2;
    static constexpr std::size_t starts = 100'000;
    static constexpr auto per = 1ms;
    static constexpr auto patience = 60s;
    static constexpr int attempts = 3;

    static constexpr int priority_of(std::size_t task) { return static_cast<int>(task % 4); }
    static constexpr std::size_t weight_of(std::size_t task) { return 1 + task % 4; }
    static constexpr std::size_t key_of(std::size_t task) { return task % 64; }
};

/// A weighted semaphore for each key, forgotten when nobody holds it.
class semaphores {
public:
    explicit semaphores(std::size_t each) : each_{each} {}

    void acquire(std::size_t key, std::size_t units) {
        std::unique_lock lock{mutex_};
        freed_.wait(lock, [&] { return held_[key] + units <= each_; });
        held_[key] += units;
    }
    void release(std::size_t key, std::size_t units) {
        std::unique_lock lock{mutex_};
        const std::size_t remaining = held_[key] -= units;
        if (remaining == 0 && held_.size() > 1) held_.erase(key);
        lock.unlock();
        freed_.notify_all();
    }

private:
    std::size_t each_;
    std::mutex mutex_;
    std::condition_variable freed_;
    std::unordered_map<std::size_t, std::size_t> held_;
};

class rate_window {
public:
    void wait() {
        const std::lock_guard lock{mutex_};
        if (starts_.size() == policies::starts) {
            std::this_thread::sleep_until(starts_.front() + policies::per);
            starts_.pop_front();
        }
        starts_.push_back(clock::now());
    }

private:
    std::mutex mutex_;
    std::deque<clock::time_point> starts_;
};

/// The table that a watchdog thread would poll. The thread is left out, in the baseline's favour.
class watch_list {
public:
    void run_watched(job& task) {
        std::stop_source source;
        const auto due = clock::now() + policies::patience;
        std::unique_lock lock{mutex_};
        const auto entry = due_.emplace(due, std::move(source));
        lock.unlock();
        task.run();
        lock.lock();
        due_.erase(entry);
    }

private:
    std::mutex mutex_;
    std::multimap<clock::time_point, std::stop_source> due_;
};

class stacked_pool {
public:
    explicit stacked_pool(policies on) : on_{on} {
        while (threads_.size() < policies::limit) threads_.emplace_back([this] { work(); });
    }
    ~stacked_pool() {
        const std::lock_guard lock{mutex_};
        closing_ = true;
        wake_.notify_all();
    }

    void post(job task) {
        entry next{std::move(task), posted_++};
        if (on_.priority) next.priority = policies::priority_of(next.number);
        if (on_.stop) next.stop = stop_.get_token();
        if (on_.deadline) next.deadline = clock::now() + policies::patience;
        std::unique_lock lock{mutex_};
        if (on_.priority) {
            by_priority_.push(std::move(next));
        } else {
            in_order_.push_back(std::move(next));
        }
        lock.unlock();
        wake_.notify_one();
    }

private:
    struct entry {
        job task;
        std::size_t number;
        int priority = 0;
        std::stop_token stop{};
        clock::time_point deadline{};

        bool operator<(const entry& other) const {
            return std::pair{priority, other.number} < std::pair{other.priority, number};
        }
    };

    std::optional<entry> take() {
        std::unique_lock lock{mutex_};
        wake_.wait(lock, [&] { return closing_ || !by_priority_.empty() || !in_order_.empty(); });
        std::optional<entry> next;
        if (!by_priority_.empty()) {
            next = std::move(const_cast<entry&>(by_priority_.top()));
            by_priority_.pop();
        } else if (!in_order_.empty()) {
            next = std::move(in_order_.front());
            in_order_.pop_front();
        }
        return next;
    }

    void work() {
        while (auto next = take()) {
            const std::size_t key = policies::key_of(next->number);
            const std::size_t weight = policies::weight_of(next->number);
            if (on_.key) keys_.acquire(key, 1);
            if (on_.weight) capacity_.acquire(0, weight);
            if (on_.rate) rate_.wait();
            require(!next->stop.stop_requested(), "no task is cancelled");
            require(!on_.deadline || clock::now() < next->deadline, "no task expires");
            // No task throws, so a retry loop here would cost nothing.
            on_.timeout ? watchdog_.run_watched(next->task) : next->task.run();
            if (on_.weight) capacity_.release(0, weight);
            if (on_.key) keys_.release(key, 1);
        }
    }

    policies on_;
    std::size_t posted_ = 0;  // by the one producer
    std::stop_source stop_;
    semaphores keys_{policies::per_key};
    semaphores capacity_{policies::capacity};
    rate_window rate_;
    watch_list watchdog_;

    std::mutex mutex_;
    std::condition_variable wake_;
    std::priority_queue<entry> by_priority_;
    std::deque<entry> in_order_;
    bool closing_ = false;
    std::vector<std::jthread> threads_;  // last, so that they are joined first
};

}  // namespace bench
