// Tasks are made on one thread and freed on another, which is `malloc`'s worst case. Here a thread
// takes and returns dozens at a time. Free blocks are bits in their slab's header, not a linked
// list, so tasks lie in address order and a freed one is not written to.

#include "blocks.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <mutex>
#include <new>
#include <span>

#include "../base/list.hpp"
#include "../platform/compiler.hpp"
#include "../platform/memory.hpp"
#include "../platform/thread.hpp"
#include "mutex.hpp"
#include "timer.hpp"

namespace taskgate::detail {
namespace {

constexpr std::size_t granule = 32;
constexpr std::size_t size_classes = 28;
// The sanitizer must see each block.
constexpr std::size_t largest_block = platform::has_address_sanitizer ? 0 : 8192;
constexpr std::size_t slab_size = std::size_t{64} << 10;
constexpr std::size_t blocks_per_word = 64;
// A thread keeps this many freed blocks, but no more than a slab's worth, so that large ones are
// used again while the CPU's caches have them.
constexpr std::size_t most_freed = 4 * blocks_per_word;
constexpr std::size_t least_freed_size = slab_size / most_freed;
constexpr std::size_t prefetch_distance = 512;
constexpr std::size_t slabs_always_kept = 8;
constexpr nanoseconds trim_period = 200 * millisecond;
constexpr std::size_t slabs_per_trim = 32;  // the timer has other things to do

/// Sizes go up by a granule to 256 bytes, and then in four steps for each doubling.
constexpr std::size_t class_of(std::size_t size) noexcept {
    const std::size_t granules = (size - 1) / granule;
    if (granules < 8) return granules;
    const std::size_t doublings = static_cast<std::size_t>(std::bit_width(granules)) - 3;
    return 4 * doublings + (granules >> doublings);
}

constexpr std::size_t size_of(std::size_t size_class) noexcept {
    if (size_class < 8) return (size_class + 1) * granule;
    return (size_class % 4 + 5) * granule << (size_class / 4 - 1);
}

static_assert(class_of(8192) == size_classes - 1 && size_of(size_classes - 1) == 8192);

/// The header of `slab_size` bytes at a multiple of that size.
struct alignas(64) slab : list_node {
    explicit slab(std::size_t size_class) noexcept
        : block_size{static_cast<std::uint32_t>(size_of(size_class))},
          capacity{static_cast<std::uint32_t>((slab_size - sizeof(slab)) / block_size)},
          free_count{capacity} {
        std::fill_n(free.begin(), capacity / blocks_per_word, ~std::uint64_t{0});
        free[capacity / blocks_per_word] = (std::uint64_t{1} << capacity % blocks_per_word) - 1;
    }

    char* blocks() noexcept { return reinterpret_cast<char*>(this + 1); }

    std::uint32_t block_size;
    std::uint32_t capacity;
    std::uint32_t free_count;
    std::array<std::uint64_t, slab_size / granule / blocks_per_word> free{};
};

/// The free blocks of one word of a slab.
struct block_run {
    char* first = nullptr;
    std::uint64_t free = 0;
};

struct block_cache {
    std::array<block_run, size_classes> runs{};
    std::array<void*, most_freed> freed{};
    std::size_t freed_count = 0;
    /// Each block counts as at least `least_freed_size`.
    std::size_t freed_bytes = 0;
    /// In bytes. Zero until the thread's end is provided for.
    std::size_t freed_limit = 0;
};

struct trim_alarm final : alarm {
    void ring() noexcept override;
};

struct pool_state {
    /// Taken before `guard`, to add a slab. Otherwise all who came meanwhile would add one too.
    mutex growing;
    mutex guard;
    std::array<list<slab>, size_classes> with_free_blocks;
    list<slab> empty;
    std::size_t empty_count = 0;
    /// The lowest `empty_count` of this trim period: that many slabs were not needed.
    std::size_t unneeded = 0;
    /// The slab that was mapped last. It may be gone.
    char* newest = nullptr;
    trim_alarm trim;
    bool trim_is_set = false;
};

// It has no destructor to run, so it serves static gates in any order of destruction.
constinit pool_state pool;

slab* take_empty_slab() noexcept {
    if (pool.empty_count == 0) return nullptr;
    pool.unneeded = std::min(pool.unneeded, --pool.empty_count);
    return pool.empty.pop_front();
}

void schedule_trim() noexcept {
    if (pool.trim_is_set || pool.empty_count <= slabs_always_kept) return;
    pool.unneeded = pool.empty_count;
    pool.trim_is_set = timer::set(pool.trim, now() + trim_period);
    while (!pool.trim_is_set && pool.empty_count > slabs_always_kept) {
        platform::unmap(take_empty_slab(), slab_size);
    }
}

void trim_alarm::ring() noexcept {
    for (std::size_t i = 0; i < slabs_per_trim; ++i) {
        std::unique_lock lock{pool.guard};
        if (pool.unneeded <= slabs_always_kept) {
            pool.trim_is_set = false;
            return schedule_trim();
        }
        --pool.unneeded;
        slab* surplus = take_empty_slab();
        lock.unlock();
        platform::unmap(surplus, slab_size);
    }
    timer::set(*this, now());
}

/// `blocks` are bits of one word.
void give_back(slab& home, std::size_t word, std::uint64_t blocks, std::uint32_t count) noexcept {
    home.free[word] |= blocks;
    home.free_count += count;
    if (home.free_count == home.capacity) {
        pool.empty.push_front(home);
        ++pool.empty_count;
    } else if (home.free_count == count) {
        pool.with_free_blocks[class_of(home.block_size)].push_back(home);
    }
}

/// Blocks are mostly freed in the order they were taken, so it goes by runs of neighbours.
void give_back(std::span<void* const> blocks) noexcept {
    for (std::size_t at = 0; at < blocks.size();) {
        char* const first = static_cast<char*>(blocks[at]);
        const auto offset =
            static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(first) % slab_size);
        slab& home = *reinterpret_cast<slab*>(first - offset);
        const std::size_t size = home.block_size;
        const std::size_t index = (offset - std::uint32_t{sizeof(slab)}) / home.block_size;
        const std::size_t most =
            std::min(blocks.size() - at, blocks_per_word - index % blocks_per_word);
        std::uint32_t count = 1;
        while (count < most && blocks[at + count] == first + count * size) ++count;
        give_back(home, index / blocks_per_word,
                  ~std::uint64_t{0} >> (blocks_per_word - count) << index % blocks_per_word, count);
        at += count;
    }
}

void* take_block(block_run& run, std::size_t size_class) noexcept {
    const auto index = static_cast<std::size_t>(std::countr_zero(run.free));
    run.free &= run.free - 1;
    return run.first + index * size_of(size_class);
}

void give_back_freed(block_cache& cache) noexcept {
    give_back({cache.freed.data(), cache.freed_count});
    cache.freed_count = cache.freed_bytes = 0;
    schedule_trim();
}

void empty_cache(void* of_ending_thread) noexcept {
    auto& cache = *static_cast<block_cache*>(of_ending_thread);
    const std::lock_guard lock{pool.guard};
    for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
        block_run& run = cache.runs[size_class];
        while (run.free != 0) give_back(std::array{take_block(run, size_class)});
    }
    give_back_freed(cache);
    cache.freed_limit = 0;
}

/// A `thread_local` object may use blocks after the cache has been emptied. If that cannot be done
/// again, the thread caches nothing.
void provide_for_thread_end(block_cache& cache) noexcept {
    if (cache.freed_limit == 0 && platform::call_at_thread_exit(empty_cache, &cache)) {
        cache.freed_limit = slab_size;
    }
}

TASKGATE_NOINLINE void refill(block_cache& cache, std::size_t size_class) {
    std::unique_lock lock{pool.guard};
    provide_for_thread_end(cache);
    list<slab>& candidates = pool.with_free_blocks[size_class];
    if (candidates.empty() && pool.empty_count == 0) {
        lock.unlock();
        const std::lock_guard one_at_a_time{pool.growing};
        lock.lock();
        if (candidates.empty() && pool.empty_count == 0) {
            char* newest = pool.newest;
            lock.unlock();
            // The place just below is aligned, and likely to be free.
            newest =
                platform::map_aligned(slab_size, newest != nullptr ? newest - slab_size : nullptr);
            lock.lock();
            candidates.push_front(*new (pool.newest = newest) slab{size_class});
        }
    }
    if (candidates.empty()) candidates.push_front(*new (take_empty_slab()) slab{size_class});

    slab& source = *candidates.front();
    std::size_t word = 0;
    while (source.free[word] == 0) ++word;
    block_run& run = cache.runs[size_class];
    // A thread's first run is one block, since each of thousands of threads may need no more.
    const bool takes_one = run.first == nullptr || cache.freed_limit == 0;
    run = {source.blocks() + word * blocks_per_word * source.block_size, source.free[word]};
    if (takes_one) run.free = std::bit_floor(run.free);
    source.free[word] &= ~run.free;
    source.free_count -= static_cast<std::uint32_t>(std::popcount(run.free));
    if (source.free_count == 0) unlink(source);
}

TASKGATE_NOINLINE void flush(block_cache& cache) noexcept {
    const std::lock_guard lock{pool.guard};
    provide_for_thread_end(cache);
    give_back_freed(cache);
}

}  // namespace

void* allocate_block(std::size_t size) {
    if (size > largest_block) return ::operator new(size);
    block_cache& cache = per_thread<block_cache>();
    const std::size_t size_class = class_of(size);
    block_run& run = cache.runs[size_class];
    if (run.free == 0) refill(cache, size_class);
    void* block = take_block(run, size_class);
    // Another core had the next blocks last, and a push must wait until its task is written.
    for (std::size_t offset = 0; offset < std::min(size, prefetch_distance); offset += 64) {
        platform::prefetch(block, static_cast<std::ptrdiff_t>(prefetch_distance + offset));
    }
    return block;
}

void free_block(void* block, std::size_t size) noexcept {
    if (size > largest_block) return ::operator delete(block);
    block_cache& cache = per_thread<block_cache>();
    cache.freed[cache.freed_count] = block;
    ++cache.freed_count;
    cache.freed_bytes += std::max(size, least_freed_size);
    if (cache.freed_bytes >= cache.freed_limit) flush(cache);
}

void lock_blocks_before_fork() noexcept {
    pool.growing.lock();
    pool.guard.lock();
}

void unlock_blocks_after_fork(bool is_child) noexcept {
    if (is_child) {
        pool.trim.forget_timer();
        pool.trim_is_set = false;
    }
    pool.guard.unlock_after_fork(is_child);
    pool.growing.unlock_after_fork(is_child);
}

void flush_freed_blocks() noexcept {
    if (block_cache& cache = per_thread<block_cache>(); cache.freed_count > 0) flush(cache);
}

}  // namespace taskgate::detail
