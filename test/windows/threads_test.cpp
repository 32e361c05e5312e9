// What tasks find on the threads that Windows makes, which inherit nothing by themselves.

#include <array>
#include <cfenv>
#include <optional>
#include <set>

#include "../support.hpp"
#include "platform/memory.hpp"
#include "platform/windows_api.hpp"

using namespace support;

namespace {

namespace platform = taskgate::detail::platform;

struct settings {
    KAFFINITY cpus = 0;
    int priority = 0;
    int rounding = 0;

    static settings of_this_thread() {
        GROUP_AFFINITY affinity{};
        CHECK(GetThreadGroupAffinity(GetCurrentThread(), &affinity));
        return {affinity.Mask, GetThreadPriority(GetCurrentThread()), std::fegetround()};
    }
    /// Different from a new thread's in all that it can be.
    static settings unusual() {
        const KAFFINITY all = of_this_thread().cpus;
        return {all & (0 - all), THREAD_PRIORITY_BELOW_NORMAL, FE_UPWARD};
    }
    void apply() const {
        CHECK(SetThreadAffinityMask(GetCurrentThread(), cpus) != 0);
        CHECK(SetThreadPriority(GetCurrentThread(), priority));
        CHECK(std::fesetround(rounding) == 0);
    }
    bool operator==(const settings&) const = default;
};

/// Runs `action` on a new thread, which unlike that of `elsewhere` is in no pool.
void with_settings(const settings& wanted, const job& action) {
    std::thread{[&] {
        wanted.apply();
        action();
    }}.join();
}

std::size_t stack_size() {
    ULONG_PTR lowest = 0;
    ULONG_PTR highest = 0;
    GetCurrentThreadStackLimits(&lowest, &highest);
    return highest - lowest;
}

}  // namespace

TEST_CASE("tasks have the affinity, priority and rounding of the thread that made their gate") {
    taskgate::gate_options options{.concurrency = 2};
    SUBCASE("on cached threads") {}
    SUBCASE("on the gate's own") { options.threads.emplace(); }
    const settings usual = settings::of_this_thread();
    const settings unusual = settings::unusual();
    const gate plain{options};
    std::optional<gate> special;
    with_settings(unusual, [&] {
        special.emplace(options);
        CHECK(taskgate::available_cpus() == 1);
        CHECK((plain.submit(settings::of_this_thread).get() == usual));
    });
    CHECK((special->submit(settings::of_this_thread).get() == unusual));
}

TEST_CASE("what a task does to its thread does not reach another gate") {
    const settings usual = settings::of_this_thread();
    for (int i = 0; i < 20; ++i) {
        gate{1}.post([] { settings::unusual().apply(); });
        CHECK((gate{1}.submit(settings::of_this_thread).get() == usual));
    }
}

TEST_CASE("a task has 8 MiB of stack, or the stack_size of its gate") {
    CHECK(gate{1}.submit(stack_size).get() >= 8U << 20);
    for (const std::size_t size : {1U << 20, 64U << 20}) {
        const gate own{{.concurrency = 1, .threads = taskgate::thread_options{.stack_size = size}}};
        CHECK(own.submit(stack_size).get() == size);
    }
}

TEST_CASE("a deep recursion moves to fresh stacks, and keeps its environment") {
    with_settings(settings::unusual(), [] {
        const gate limit{1};
        std::set<DWORD> threads;
        const std::function<settings(int)> descend = [&](int levels) {
            threads.insert(GetCurrentThreadId());
            return levels == 0 ? settings::of_this_thread()
                               : limit.spawn(std::cref(descend), levels - 1).get();
        };
        CHECK((limit.spawn(std::cref(descend), 50'000).get() == settings::of_this_thread()));
        CHECK(threads.size() > 1);
    });
}

TEST_CASE("a thread's name is read as UTF-8") {
    const auto name_of_thread = [] {
        PWSTR name = nullptr;
        platform::system_function<HRESULT WINAPI(HANDLE, PWSTR*)>(
            L"kernelbase.dll", "GetThreadDescription")(GetCurrentThread(), &name);
        const std::unique_ptr<WCHAR, decltype(&LocalFree)> owned{name, LocalFree};
        return std::wstring{name};
    };
    const gate own{{.concurrency = 1, .threads = taskgate::thread_options{.name = "é日本\xff"}}};
    CHECK((own.submit(name_of_thread).get() == L"é日本\uFFFD"));
}

TEST_CASE("a timer that sleeps until a distant time wakes for a nearer one") {
    gate limit{1};
    limit.pause();
    auto distant = limit.with({.start_within = 1h}).spawn(never);
    for (int i = 0; i < 100; ++i) {
        CHECK(outcome(limit.with({.start_within = 100us}).spawn(never)) == "expired");
    }
    CHECK(distant.cancel());
}

TEST_CASE("threads that come and go leave no task memory behind") {
    std::set<std::uintptr_t> slabs;
    const auto use_blocks = [&](std::size_t count) {
        std::vector<void*> held(count);
        for (void*& block : held) {
            block = taskgate::detail::allocate_block(2000);
            slabs.insert(reinterpret_cast<std::uintptr_t>(block) >> 16);
        }
        for (void* block : held) taskgate::detail::free_block(block, 2000);
    };
    // A slab holds about 30 of these. In a DLL, the library hears of a thread's end before the
    // program's thread_local objects do.
    for (std::size_t count = 1; count <= 200; ++count) {
        std::thread{[&] {
            thread_local const auto last_use = on_destruction([&] { use_blocks(count); });
            use_blocks(count);
        }}.join();
    }
    CHECK(slabs.size() < 60);
}

TEST_CASE("pages are aligned to their size, beyond what the system does unasked") {
    for (const std::size_t size : {64U << 10, 2U << 20}) {
        std::array<char*, 8> blocks{};
        for (char*& each : blocks) {
            each = platform::map_aligned(size, nullptr);
            CHECK(reinterpret_cast<std::uintptr_t>(each) % size == 0);
            CHECK(each[size - 1] == 0);
        }
        for (char* each : blocks) platform::unmap(each, size);
    }
}
