#include "thread_cache.hpp"

#include <algorithm>
#include <mutex>

#include "../platform/thread.hpp"
#include "arena.hpp"
#include "blocks.hpp"
#include "timer.hpp"

namespace taskgate::detail {

struct recruit_alarm final : alarm {
    void ring() noexcept override;
};

namespace {

constexpr const char* thread_name = "taskgate";
// About what it takes to wake a thread on an idle CPU, and to be woken by it in turn.
constexpr nanoseconds cost_of_sleep = 100 * microsecond;
// About what it takes to end a job and be launched again, and what it takes if the launcher has
// to wake first.
constexpr nanoseconds short_search = 4 * microsecond;
constexpr nanoseconds long_search = 25 * microsecond;

struct idle_history {
    /// The thread found its job without sleeping.
    bool stayed_awake = false;
};

struct all_caches {
    /// One for every cache, since there is seldom more than one.
    mutex guard;
    list<thread_cache> caches;
    recruit_alarm recruit;
    // Threads that are in a job. Written under `guard` and read as a hint, so it orders nothing.
    alignas(64) atomic<std::size_t> working{0};
};

// It has no destructor to run, so it serves static gates in any order of destruction.
constinit all_caches registry;

/// Undoes what a job did to its thread. False if that is impossible.
bool try_restore(const platform::thread_environment& own) noexcept {
    if (platform::thread_must_end()) return false;
    if (platform::current_environment() == own) return true;
    platform::set_environment(own);
    return platform::current_environment() == own;
}

}  // namespace

thread_cache::thread_cache(const platform::thread_environment& environment) noexcept
    : environment_{environment}, cpus_{platform::cpus_in(environment)} {}

thread_cache& thread_cache::acquire(const platform::thread_environment& environment) {
    const std::lock_guard lock{registry.guard};
    thread_cache* found = nullptr;
    for (thread_cache& each : registry.caches) {
        if (each.environment_ == environment) found = &each;
    }
    if (found == nullptr) registry.caches.push_back(*(found = new thread_cache{environment}));
    ++found->references_;
    return *found;
}

void thread_cache::release() noexcept {
    const std::lock_guard lock{registry.guard};
    drop_reference();
}

void thread_cache::drop_reference() noexcept {
    if (--references_ > 0) return;
    unlink(*this);
    delete this;
}

void thread_cache::hold() {
    const std::lock_guard lock{registry.guard};
    if (threads_ == 0) {
        prepare_arenas();
        timer::start();
        if (caller_may_start_threads()) {
            start_thread();
            ++threads_, ++searching_, ++references_;
        }
    }
    if (holds_++ == 0) timer::hold();
}

void thread_cache::let_go() noexcept {
    const std::lock_guard lock{registry.guard};
    if (--holds_ == 0) timer::let_go();
}

void thread_cache::launch(job& work, std::size_t count) noexcept {
    held_lock lock{registry.guard};
    if (work.waiting == 0) jobs_.push_back(work);
    work.waiting += count;
    backlog_.store(backlog_.load(relaxed) + count, relaxed);
    ++references_;  // the job may end its gate before this returns
    recruit(lock, false);
    drop_reference();
}

std::size_t thread_cache::withdraw(job& work) noexcept {
    const std::lock_guard lock{registry.guard};
    unlink(work);
    backlog_.store(backlog_.load(relaxed) - work.waiting, relaxed);
    return std::exchange(work.waiting, 0);
}

nanoseconds thread_cache::search_time() noexcept {
    return per_thread<idle_history>().stayed_awake && spin_time() > 0 ? long_search : short_search;
}

nanoseconds thread_cache::spin_time() noexcept {
    return registry.working.load(relaxed) < platform::process_cpus() ? cost_of_sleep : 0;
}

bool thread_cache::is_short_handed() const noexcept {
    return searching_ < std::min(backlog_.load(relaxed), cpus_);
}

/// A thread inherits its starter's priority, and may be unable to raise it.
bool thread_cache::caller_may_start_threads() const noexcept {
    return rank_of(platform::current_priority()) >= rank_of(environment_.priority);
}

void thread_cache::start_thread() {
    platform::detach(platform::start_thread(thread_name, 0, [this] { serve(); }));
}

/// Finds threads for the backlog. Each of them does the same, so no caller pays for more than a
/// few.
void thread_cache::recruit(held_lock& lock, bool is_timer) noexcept {
    while (is_short_handed()) {
        ++searching_;
        if (parker* idle = parked_.front()) {
            const parker::address parked = idle->wake();
            lock.unlock();
            parker::signal(parked);
            lock.lock();
            continue;
        }
        ++threads_, ++references_;
        lock.unlock();
        const bool may_start = is_timer || caller_may_start_threads();
        bool has_started = false;
        try {
            if (may_start) start_thread(), has_started = true;
        } catch (...) {  // Ignored: the timer tries again
        }
        lock.lock();
        if (may_start) is_refused_.store(!has_started, relaxed);
        if (has_started) continue;
        --searching_, --threads_, --references_;
        timer::set(registry.recruit, now() + (may_start ? thread_retry_delay : 0));
        return;
    }
}

void recruit_alarm::ring() noexcept {
    std::unique_lock lock{registry.guard};
    // A reference keeps the current cache in the list while the lock is free.
    for (thread_cache* cache = registry.caches.front(); cache != nullptr;) {
        ++cache->references_;
        cache->recruit(lock, true);
        std::exchange(cache, registry.caches.after(*cache))->drop_reference();
    }
}

/// False if the thread should end.
bool thread_cache::run_next_job(held_lock& lock, const platform::thread_environment& own) noexcept {
    job& work = *jobs_.pop_front();
    if (--work.waiting > 0) jobs_.push_back(work);
    backlog_.store(backlog_.load(relaxed) - 1, relaxed);
    registry.working.store(registry.working.load(relaxed) + 1, relaxed);
    --searching_;
    recruit(lock, false);
    lock.unlock();
    work.run();
    lock.lock();
    registry.working.store(registry.working.load(relaxed) - 1, relaxed);
    ++searching_;  // already, or a job that comes meanwhile would get a new thread
    lock.unlock();
    const bool is_reusable = try_restore(own);
    lock.lock();
    if (is_reusable) return true;
    --searching_;
    recruit(lock, false);
    return false;
}

void thread_cache::spin_for_job(held_lock& lock) noexcept {
    if (spinning_ > cpus_ / 4) return;
    ++spinning_;
    lock.unlock();
    spin_until([this] { return has_backlog(); }, spin_time());
    lock.lock();
    --spinning_;
}

/// False if the thread should end.
bool thread_cache::park_for_job(held_lock& lock) noexcept {
    parker me;
    parked_.push_front(me);
    --searching_;
    lock.unlock();
    flush_freed_blocks();
    me.sleep(now() + idle_thread_lifetime, 0);
    lock.lock();
    if (me.is_woken()) return true;
    unlink(me);
    // Threads that are only being started do not count, since that may fail.
    if (holds_ == 0 || threads_ - searching_ > 1) return false;
    ++searching_;
    return true;
}

void thread_cache::serve() noexcept {
    platform::set_environment(environment_);
    const platform::thread_environment own = platform::current_environment();
    enter_own_arena();
    held_lock lock{registry.guard};
    bool& stayed_awake = per_thread<idle_history>().stayed_awake;
    // A thread spins only if spinning twice as long would have spared its last sleep. So a task
    // each millisecond costs no spin.
    for (bool may_spin = true;;) {
        if (jobs_.empty() && may_spin) spin_for_job(lock);
        if (!jobs_.empty()) {
            if (!run_next_job(lock, own)) break;
            stayed_awake = true;
            continue;
        }
        const nanoseconds idle_since = now() - (may_spin ? cost_of_sleep : 0);
        if (!park_for_job(lock)) break;
        stayed_awake = false;
        may_spin = now() - idle_since < 2 * cost_of_sleep;
    }
    --threads_;
    drop_reference();
}

void thread_cache::before_fork() noexcept { registry.guard.lock(); }

void thread_cache::after_fork(bool is_child) noexcept {
    if (is_child) {
        for (thread_cache& each : registry.caches) {
            each.holds_ = each.threads_ = each.searching_ = each.spinning_ = 0;
            while (job* never_run = each.jobs_.pop_front()) never_run->waiting = 0;
            each.parked_.forget_all();
            each.backlog_.store(0, relaxed);
        }
        registry.recruit.forget_timer();
        registry.working.store(0, relaxed);
    }
    registry.guard.unlock_after_fork(is_child);
}

void run_on_fresh_stack(job& work) noexcept {
    platform::thread_handle host{};
    try {
        host =
            platform::start_thread(thread_name, 0, [&work, mask = platform::current_signal_mask()] {
                platform::set_signal_mask(mask);
                enter_own_arena();
                work.run();
            });
    } catch (...) {
        return work.run();
    }
    platform::join(host);
}

}  // namespace taskgate::detail
