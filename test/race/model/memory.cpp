#include "memory.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "report.hpp"
#include "simulation.hpp"

// The linker's bounds of the program's writable data.
extern "C" char __data_start[], _end[];

namespace race::memory {
namespace {

constexpr std::size_t word_size = 8;
constexpr std::size_t heap_size = std::size_t{1} << 20;
constexpr std::size_t stack_size = std::size_t{64} << 10;
constexpr std::size_t most_blocks = 4096;
/// It stops a loop that makes no atomic operation, such as a walk over a broken list.
constexpr std::uint64_t most_accesses = 20'000'000;

struct past_access {
    const void* code;
    /// On its thread's own clock.
    std::uint32_t time;
    std::uint8_t thread;
    std::uint8_t bytes;
    bool is_write;
};

/// What has been done to one word, as far as a later access could still conflict with it.
struct word_state {
    std::uint64_t schedule = 0;
    const void* freed_by = nullptr;
    std::size_t count = 0;
    std::array<past_access, 6> accesses{};
};

struct region {
    std::uintptr_t begin = 0;
    std::size_t size = 0;
    std::vector<word_state> words;
};

struct block {
    std::byte* begin;
    std::size_t size;
    const void* code;
    bool is_live;
};

/// It is itself on the real heap, since static data is put back after each schedule.
struct checker {
    checker() {
        regions[0] = over(heap.data(), heap.size());
        regions[1] = over(statics.data(), statics.size());
        for (region& stack : std::span{regions}.subspan(2)) stack = over(nullptr, stack_size);
        blocks.reserve(most_blocks);
    }

    static region over(const void* begin, std::size_t size) {
        return {reinterpret_cast<std::uintptr_t>(begin), size,
                std::vector<word_state>(size / word_size + 1)};
    }

    alignas(64) std::array<std::byte, heap_size> heap{};
    std::span<char> statics{__data_start, _end};
    std::vector<char> first_statics;
    std::array<region, 2 + max_threads> regions;
    std::size_t region_count = 0;
    /// In order of address.
    std::vector<block> blocks;
    std::uint64_t schedule = 0;
    std::uint64_t accesses = 0;
    bool may_keep_blocks = false;
};

checker* state = nullptr;
bool checking = false;

/// Null for constants and for exception objects, which the C++ runtime guards out of sight.
word_state* find_word(std::uintptr_t address) noexcept {
    for (region& each : std::span{state->regions.data(), state->region_count}) {
        if (address - each.begin >= each.size) continue;
        word_state& word = each.words[address / word_size - each.begin / word_size];
        if (word.schedule != state->schedule) {
            word.schedule = state->schedule;
            word.freed_by = nullptr;
            word.count = 0;
        }
        return &word;
    }
    return nullptr;
}

void record(word_state& word, const past_access& now, const std::size_t* clock) noexcept {
    if (word.freed_by != nullptr) fail("use after free", {now.code, word.freed_by});
    std::size_t kept = 0;
    for (const past_access& past : std::span{word.accesses.data(), word.count}) {
        const bool is_ordered = past.thread == now.thread || past.time <= clock[past.thread];
        if (!is_ordered && (past.bytes & now.bytes) != 0 && (past.is_write || now.is_write)) {
            fail("data race", {now.code, past.code});
        }
        const bool is_superseded =
            is_ordered && (past.bytes & ~now.bytes) == 0 && (now.is_write || !past.is_write);
        if (!is_superseded) word.accesses[kept++] = past;
    }
    // Forgetting an access can hide a race from this schedule, but never invents one.
    kept = std::min(kept, word.accesses.size() - 1);
    word.accesses[kept] = now;
    word.count = kept + 1;
}

enum class use : std::uint8_t { read, write, atomic, deallocate };

void check(const volatile void* start, std::size_t size, use kind, const void* code) noexcept {
    if (!checking) return;
    if (++state->accesses > most_accesses) fail("livelock", {code});
    const std::size_t* clock = vector_clock();
    const std::size_t thread = this_thread();
    // A thread's clock counts its atomic operations. A plain access is released by the next one.
    const std::size_t time = clock[thread] + (kind == use::atomic ? 0 : 1);

    for (auto address = reinterpret_cast<std::uintptr_t>(start); size > 0;) {
        word_state* word = find_word(address);
        if (word == nullptr) return;
        const std::size_t offset = address % word_size;
        const std::size_t part = std::min(size, word_size - offset);
        record(*word,
               {.code = code,
                .time = static_cast<std::uint32_t>(time),
                .thread = static_cast<std::uint8_t>(thread),
                .bytes = static_cast<std::uint8_t>(((1U << part) - 1) << offset),
                .is_write = kind == use::write || kind == use::deallocate},
               clock);
        if (kind == use::deallocate) word->freed_by = code;
        address += part;
        size -= part;
    }
}

/// Counts every block that `holder` leads to as kept on purpose.
void excuse_blocks_in(const void* holder, std::size_t size) {
    for (block& each : state->blocks) {
        const auto* address = static_cast<const void*>(&each.begin);
        if (!each.is_live || memmem(holder, size, address, sizeof each.begin) == nullptr) continue;
        each.is_live = false;
        excuse_blocks_in(each.begin, each.size);
    }
}

}  // namespace

void begin_schedule() {
    if (state == nullptr) {
        state = new checker;
        state->first_statics.assign(state->statics.begin(), state->statics.end());
    }
    ++state->schedule;
    state->accesses = 0;
    state->region_count = 2;
    state->blocks.clear();
    checking = true;
}

void end_schedule() {
    if (std::exchange(state->may_keep_blocks, false)) {
        excuse_blocks_in(state->statics.data(), state->statics.size());
    }
    for (const block& each : state->blocks) {
        if (each.is_live) fail("leak", {each.code});
    }
    std::ranges::copy(state->first_statics, state->statics.begin());
}

void may_keep_blocks() noexcept { state->may_keep_blocks = true; }

void add_stack(const void* lowest, std::size_t size) noexcept {
    region& stack = state->regions.at(state->region_count++);
    stack.begin = reinterpret_cast<std::uintptr_t>(lowest);
    if (size != stack.size) fail("Relacy's stacks are not of the expected size");
}

void read(const volatile void* address, std::size_t size, const void* code) noexcept {
    check(address, size, use::read, code);
}

void write(const volatile void* address, std::size_t size, const void* code) noexcept {
    check(address, size, use::write, code);
}

void use_atomic(const volatile void* address, std::size_t size, const void* code) noexcept {
    check(address, size, use::atomic, code);
}

void* allocate(std::size_t size, std::size_t alignment, const void* code) noexcept {
    size = (std::max<std::size_t>(size, 1) + alignment - 1) / alignment * alignment;
    if (!checking) return std::aligned_alloc(alignment, size);

    std::vector<block>& blocks = state->blocks;
    std::byte* heap = state->heap.data();
    std::size_t used = 0;
    if (!blocks.empty())
        used = static_cast<std::size_t>(blocks.back().begin - heap) + blocks.back().size;
    const std::size_t offset = (used + alignment - 1) / alignment * alignment;
    if (offset + size > heap_size || blocks.size() == most_blocks) {
        fail("the scenario needs more memory than the model has");
    }
    blocks.push_back({heap + offset, size, code, true});
    return std::memset(heap + offset, 0xAB, size);
}

void deallocate(void* memory, const void* code) noexcept {
    if (!checking || memory == nullptr) return std::free(memory);
    const auto found = std::ranges::lower_bound(state->blocks, memory, {}, &block::begin);
    if (found == state->blocks.end() || found->begin != memory) fail("bad free", {code});
    check(memory, found->size, use::deallocate, code);
    found->is_live = false;
}

bool is_checked() noexcept { return checking; }
void stop_checking() noexcept { checking = false; }

}  // namespace race::memory
