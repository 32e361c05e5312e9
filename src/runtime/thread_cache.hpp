#pragma once

#include <cstddef>
#include <mutex>

#include "../base/list.hpp"
#include "../platform/environment.hpp"
#include "job.hpp"
#include "mutex.hpp"
#include "parker.hpp"

namespace taskgate::detail {

/// The library's threads for one environment. Gates that were made with the same affinity, priority
/// and floating-point mode share them. They come and go with the work, and a job never waits for
/// another to end unless the system refuses a new thread.
///
/// There is a cache for each environment because a thread cannot always change to another: it may
/// not raise its priority, and oneTBB remembers its first floating-point mode.
class thread_cache : public list_node {
public:
    /// Returns a reference, which `release` drops.
    [[nodiscard]] static thread_cache& acquire(const platform::thread_environment& environment);
    void release() noexcept;

    /// While anyone holds the cache, the timer and at least one thread stay, so launched jobs do
    /// run whatever the system refuses later. Throws if they cannot start.
    void hold();
    void let_go() noexcept;

    /// Runs `work` on `count` threads, with asynchronous signals blocked. The caller has a hold.
    void launch(job& work, std::size_t count) noexcept;
    /// Takes back the launches that no thread has taken yet, and returns how many.
    [[nodiscard]] std::size_t withdraw(job& work) noexcept;

    [[nodiscard]] const platform::thread_environment& environment() const noexcept {
        return environment_;
    }
    [[nodiscard]] std::size_t cpus() const noexcept { return cpus_; }
    /// The system has refused the latest thread that was asked of it.
    [[nodiscard]] bool is_short_of_threads() const noexcept { return is_refused_.load(relaxed); }

    /// Some job waits for a thread.
    [[nodiscard]] bool has_backlog() const noexcept { return backlog_.load(relaxed) > 0; }

    /// How long a job should spin for more of its own work before it ends.
    [[nodiscard]] static nanoseconds search_time() noexcept;
    /// How long to spin before sleeping. None if that would take a CPU from a working thread.
    [[nodiscard]] static nanoseconds spin_time() noexcept;

    static void before_fork() noexcept;
    static void after_fork(bool is_child) noexcept;

private:
    using held_lock = std::unique_lock<mutex>;
    friend struct recruit_alarm;

    explicit thread_cache(const platform::thread_environment& environment) noexcept;
    ~thread_cache() = default;

    // These may release the lock, and hold it again when they return.
    void recruit(held_lock& lock, bool is_timer) noexcept;
    [[nodiscard]] bool run_next_job(held_lock& lock,
                                    const platform::thread_environment& own) noexcept;
    void spin_for_job(held_lock& lock) noexcept;
    [[nodiscard]] bool park_for_job(held_lock& lock) noexcept;

    void serve() noexcept;
    void start_thread();
    void drop_reference() noexcept;
    [[nodiscard]] bool is_short_handed() const noexcept;
    [[nodiscard]] bool caller_may_start_threads() const noexcept;

    const platform::thread_environment environment_;
    const std::size_t cpus_;
    std::size_t references_ = 0;
    std::size_t holds_ = 0;
    std::size_t threads_ = 0;
    /// Threads that will look at `jobs_` unasked: new, woken or spinning.
    std::size_t searching_ = 0;
    std::size_t spinning_ = 0;
    list<job> jobs_;
    /// The most recent first: it is the warmest, and the others get to time out.
    list<parker> parked_;
    // Written under the lock. Others read them as hints, so they order nothing.
    alignas(64) atomic<std::size_t> backlog_{0};
    atomic<bool> is_refused_{false};
};

/// Runs `work` on a new thread that is like the calling one, and waits for it. Runs it here if
/// there is no thread to be had.
void run_on_fresh_stack(job& work) noexcept;

}  // namespace taskgate::detail
