// A DLL that uses gates.

#include <cstdio>
#include <cstdlib>

#include <taskgate/gate.hpp>
#include <taskgate/group.hpp>

namespace {

struct busy_service {
    busy_service() {
        limit.pause();
        members.post([] {});
    }
    ~busy_service() {
        try {
            result.wait();
        } catch (const taskgate::error& refusal) {
            std::fputs(refusal.what(), stderr);
        }
    }

    taskgate::gate limit{2};
    taskgate::group members{limit};
    taskgate::future<void> result = limit.spawn([] {});
};

/// As if for a lock that a killed thread holds.
struct last_waiter {
    ~last_waiter() { taskgate::detail::park(word, 0, taskgate::duration::for_ever); }
    std::atomic<std::uint32_t> word{0};
};

}  // namespace

extern "C" __declspec(dllexport) void use_gate() {
    if (taskgate::gate{2}.submit([] { return 7; }).get() != 7) std::abort();
}

extern "C" __declspec(dllexport) void leave_gate_busy() { static const busy_service service; }

extern "C" __declspec(dllexport) void wait_at_exit() { static const last_waiter waiter; }
