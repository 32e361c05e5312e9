// What a gate allocates and what it gives back. Sanitizers bring their own allocator, so under them
// the same work runs without being measured.

#include <new>

#include "platform/compiler.hpp"
#include "support.hpp"

#if defined(__GLIBC__) && !defined(TASKGATE_TEST_SANITIZED)
#include <malloc.h>
#define TASKGATE_TEST_MEASURES_HEAP 1
#endif

using namespace support;

namespace {

constexpr long megabyte = 1 << 20;

std::atomic<long> allocations{0};

long heap_in_use() {
#ifdef TASKGATE_TEST_MEASURES_HEAP
    const auto heap = mallinfo2();
    return static_cast<long>(heap.uordblks + heap.hblkhd);
#else
    return 0;
#endif
}

/// The most by which the heap was seen to have grown.
class heap_growth {
public:
    void sample() { most_ = std::max(most_, now()); }
    [[nodiscard]] long now() const { return heap_in_use() - start_; }
    [[nodiscard]] long most() const { return most_; }

private:
    long start_ = heap_in_use();
    long most_ = 0;
};

void empty_task() {}

}  // namespace

#ifdef TASKGATE_TEST_MEASURES_HEAP
// Not inlined, or the compiler would see `free` paired with `new`.
TASKGATE_NOINLINE void* operator new(std::size_t size) {
    allocations.fetch_add(1, std::memory_order_relaxed);
    if (void* memory = std::malloc(std::max<std::size_t>(size, 1))) return memory;
    throw std::bad_alloc{};
}
TASKGATE_NOINLINE void operator delete(void* memory) noexcept { std::free(memory); }
TASKGATE_NOINLINE void operator delete(void* memory, std::size_t /*size*/) noexcept {
    std::free(memory);
}

TEST_CASE("in the steady state, post and spawn of a small callable allocate nothing") {
    gate limit{1};
    // Pools fill and threads start at first, so one run without an allocation is enough.
    long fewest = std::numeric_limits<long>::max();
    for (int run = 0; run < 100 && fewest > 0; ++run) {
        const long before = allocations;
        for (int burst = 0; burst < 50; ++burst) {
            for (int i = 0; i < 100; ++i) limit.post(empty_task);
            limit.spawn(twice, burst).get();
        }
        fewest = std::min(fewest, allocations - before);
    }
    CHECK(fewest == 0);
}
#endif

TEST_CASE("a burst's memory is given back") {
    const heap_growth growth;
    gate limit{1};
    limit.pause();
    for (int i = 0; i < scaled(1'000'000); ++i) limit.post(empty_task);
    const long at_peak = growth.now();
    limit.resume();
    limit.wait_idle();
    wait_until([&] { return growth.now() <= at_peak / 8 + megabyte; });
    CHECK(limit.stats().succeeded == scaled(1'000'000));
}

TEST_CASE("100,000 gates are made, used once and destroyed without growth") {
    const taskgate::gate_options options = either_way({.concurrency = 2});
    const heap_growth growth;
    std::atomic<int> ran{0};
    for (int i = 0; i < scaled(100'000); ++i) gate{options}.post(counting(ran));
    CHECK(ran == scaled(100'000));
    CHECK(growth.now() < 2 * megabyte);
}

TEST_CASE("a gate that is gone leaves nothing with the timer") {
    const heap_growth growth;
    for (int i = 0; i < scaled(20'000); ++i) {
        gate limit{1};
        limit.pause();
        REQUIRE(limit.with({.start_within = 1h}).spawn(empty_task).cancel());
    }
    CHECK(growth.now() < megabyte);
}

TEST_CASE("ten million tasks pass through a bounded gate in flat memory") {
    heap_growth growth;
    gate limit{{.concurrency = 2, .max_pending = 1000}};
    for (int i = 0; i < scaled(10'000'000); ++i) {
        limit.post(empty_task);
        if (i % 100'000 == 0) growth.sample();
    }
    limit.wait_idle();
    CHECK(limit.stats().succeeded == scaled(10'000'000));
    CHECK(growth.most() < 4 * megabyte);
}

TEST_CASE("stream and for_each read a long input in flat memory") {
    heap_growth growth;
    const counter input{.count = scaled(1'000'000), .on_read = [&](int item) {
                            if (item % 20'000 == 0) growth.sample();
                        }};
    const gate limit{2};
    int results = 0;
    for (const int result : limit.stream(input, twice)) results += result == twice(results) ? 1 : 0;
    limit.for_each(input, twice);
    CHECK(results == input.count);
    CHECK(growth.most() < 4 * megabyte);
}

TEST_CASE("a million distinct keys, each with a deadline, leave nothing behind") {
    const heap_growth growth;
    gate limit{{.concurrency = 2, .max_pending = 1000, .per_key = 1}};
    for (int key = 0; key < scaled(1'000'000); ++key) {
        limit.with({.key = key, .start_within = 1h}).post(empty_task);
    }
    limit.wait_idle();
    CHECK(limit.stats().succeeded == scaled(1'000'000));
    CHECK(growth.now() < 4 * megabyte);
}

TEST_CASE("a million distinct keys leave nothing behind once their windows and throttles pass") {
    const heap_growth growth;
    gate root{{.max_pending = 1000, .per_key_rate = {.starts = 1, .per = 100ms}}};
    gate child{{.concurrency = 2, .per_key_rate = {.starts = 1, .per = 50ms}, .parent = &root}};
    for (int key = 0; key < scaled(1'000'000); ++key) {
        child.with({.key = key}).post(empty_task);
        if (key % 4 == 0) child.throttle(100ms, -key - 1);
    }
    root.wait_idle();
    CHECK(root.stats().succeeded == scaled(1'000'000));
    wait_until([&] { return growth.now() < 4 * megabyte; });
}
