#include "arena.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>

#include <oneapi/tbb/cache_aligned_allocator.h>
#include <oneapi/tbb/task.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include "../platform/compiler.hpp"
#include "../platform/process.hpp"
#include "../platform/tbb_linkage.hpp"
#include "../platform/thread.hpp"
#include "mutex.hpp"

namespace taskgate::detail {
namespace {

// The first caller of `prepare_arenas` sets the first, and on success the second to the fork count
// plus one. oneTBB orders its own set-up, so they order nothing.
constinit std::atomic<bool> has_tried_to_prepare{false};
constinit std::atomic<unsigned> prepared_in_process{0};

// A shared oneTBB outlives the program's static objects. A static one is linked after the program
// and this file, so it starts after theirs and ends before them. The flag orders nothing.
constinit std::atomic<bool> tbb_is_alive{!platform::has_static_tbb};
const struct tbb_lifetime {
    tbb_lifetime() noexcept { tbb_is_alive.store(true, std::memory_order_relaxed); }
    ~tbb_lifetime() { tbb_is_alive.store(!platform::has_static_tbb, std::memory_order_relaxed); }
} follows_tbb;

// It repeats the order that `enqueue` gives, where ThreadSanitizer can see it.
constinit std::atomic<unsigned> handed_over{0};

struct enqueued_job {
    TASKGATE_NO_SANITIZE_THREAD void operator()() const { run_isolated(work); }

    /// Isolated, a task that waits in an algorithm picks up no other task's work.
    TASKGATE_NOINLINE static void run_isolated(job& work) {
        static_cast<void>(handed_over.load(std::memory_order_acquire));
        tbb::this_task_arena::isolate([&work] { platform::run_or_abort([&work] { work.run(); }); });
    }

    job& work;
};

/// oneTBB has no call that tells this, but its ABI fixes the field.
struct arena_settings : tbb::task_arena {
    static int reserved_slots(const tbb::task_arena& of) noexcept {
        return static_cast<int>(of.*&arena_settings::my_num_reserved_slots);
    }
};

/// oneTBB gives an arena to each thread that calls into its scheduler, until that thread ends.
void call_scheduler() {
    // oneTBB clears memory here that an ended thread had cleared. This shows ThreadSanitizer the
    // order. A fork may leave it locked, but then `is_usable` keeps the child away.
    static constinit mutex one_at_a_time;
    const std::lock_guard lock{one_at_a_time};
    tbb::this_task_arena::isolate([] {});
}

/// If an allocation fails in oneTBB 2023.1's set-up, it waits for a lock that it holds itself. So
/// its allocator first obtains more than the set-up takes, here, where a failure only throws.
void reserve_memory_for_set_up() {
    constexpr std::size_t bytes = 256 * 1024;
    tbb::cache_aligned_allocator<std::byte> allocator;
    allocator.deallocate(allocator.allocate(bytes), bytes);
}

/// oneTBB survives neither a failed set-up nor a fork: both may leave its locks held.
bool is_usable() noexcept {
    return tbb_is_alive.load(std::memory_order_relaxed) &&
           prepared_in_process.load(std::memory_order_relaxed) == platform::fork_count + 1;
}

void run_outside_algorithms(job& work) noexcept {
    const bool is_broken = !tbb_is_alive.load(std::memory_order_relaxed) ||
                           (has_tried_to_prepare.load(std::memory_order_relaxed) && !is_usable());
    if (is_broken || tbb::task::current_context() == nullptr) return work.run();
    bool has_run = false;
    try {
        tbb::task_group_context own{tbb::task_group_context::isolated};
        tbb::this_task_arena::isolate([&] {
            tbb::task_group{own}.run_and_wait([&] {
                has_run = true;
                work.run();
            });
        });
    } catch (...) {  // Ignored: out of memory, so `work` runs below without isolation
    }
    if (!has_run) work.run();
}

}  // namespace

void prepare_arenas() {
    if (!tbb_is_alive.load(std::memory_order_relaxed)) return;
    if (has_tried_to_prepare.exchange(true, std::memory_order_relaxed)) return;
    reserve_memory_for_set_up();
    call_scheduler();
    prepared_in_process.store(platform::fork_count + 1, std::memory_order_relaxed);
}

void run_in_own_context(job& work) noexcept {
    void* const being_handled = platform::exchange_caught_exceptions(nullptr);
    run_outside_algorithms(work);
    platform::exchange_caught_exceptions(being_handled);
}

void enter_own_arena() noexcept {
    if (!is_usable()) return;
    try {
        call_scheduler();
    } catch (...) {  // Ignored: out of memory, and a task that needs the arena will ask again
    }
}

void enqueue(arena_ref arena, job& work) {
    handed_over.fetch_add(1, std::memory_order_release);
    arena.as<tbb::task_arena>().enqueue(enqueued_job{work});
}

std::size_t width_of(arena_ref arena) {
    const auto& given = arena.as<tbb::task_arena>();
    const int unreserved = given.max_concurrency() - arena_settings::reserved_slots(given);
    return static_cast<std::size_t>(std::max(unreserved, 1));  // enqueued work always gets a worker
}

}  // namespace taskgate::detail
