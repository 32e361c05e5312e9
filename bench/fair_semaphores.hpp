#pragma once

// Semaphores that serve their waiters first come, first served, as a gate's permits do. A released
// slot belongs to the oldest waiter at once, so a running thread cannot take it first.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>

namespace bench {

/// A queue of waiters under a mutex, as in Go's and Tokio's semaphores.
class queue_semaphore {
public:
    explicit queue_semaphore(std::ptrdiff_t slots) : free_{slots} {}

    void acquire() {
        // Outlives the wait, since the releaser notifies it after the waiter may have gone on.
        thread_local std::atomic<int> granted;
        std::unique_lock lock{mutex_};
        if (free_-- > 0) return;
        granted = 0;
        waiters_.push_back(&granted);
        lock.unlock();
        granted.wait(0);
    }

    void release() {
        std::unique_lock lock{mutex_};
        if (free_++ >= 0) return;
        std::atomic<int>& granted = *waiters_.front();
        waiters_.pop_front();
        lock.unlock();
        granted = 1;
        granted.notify_one();
    }

private:
    std::mutex mutex_;
    std::ptrdiff_t free_;  // below zero, it counts the waiters
    std::deque<std::atomic<int>*> waiters_;
};

/// A ticket for each caller and no lock. Waiters spin briefly and then sleep, each on a word of
/// its own, so a release wakes only the thread whose turn has come.
class ticket_semaphore {
public:
    explicit ticket_semaphore(std::ptrdiff_t slots) : granted_{slots} {}

    // Every access is sequentially consistent: a waiter reads its bell and then the count, and a
    // releaser writes them in the other order, so one of the two sees the other.

    void acquire() {
        const std::int64_t ticket = taken_++;
        if (ticket < granted_) return;
        const std::atomic<int>& rings = bell_of(ticket);
        for (int seen = rings; ticket >= granted_; seen = rings) rings.wait(seen);
    }

    void release() {
        const std::int64_t ticket = granted_++;
        if (ticket >= taken_) return;
        std::atomic<int>& rings = bell_of(ticket);
        ++rings;
        rings.notify_all();
    }

private:
    // libstdc++ counts sleepers in 16 buckets, by address in steps of four bytes, and makes a
    // system call if the bucket has any. This stride gives each bell a bucket and a cache line.
    static constexpr std::size_t bells = 16;
    static constexpr std::size_t stride = 17;

    std::atomic<int>& bell_of(std::int64_t ticket) {
        return words_[static_cast<std::size_t>(ticket) % bells * stride];
    }

    alignas(64) std::atomic<std::int64_t> taken_ = 0;
    std::atomic<std::int64_t> granted_;
    alignas(64) std::array<std::atomic<int>, bells * stride> words_{};
};

}  // namespace bench
