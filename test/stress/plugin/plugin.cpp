// A plugin that uses gates while it is loaded, while it is called, and while it is unloaded. In the
// first and the last, the caller holds the dynamic loader's lock.

#include <atomic>
#include <chrono>
#include <stdexcept>

#include <taskgate/gate.hpp>

namespace {

using namespace std::chrono_literals;

// NOLINTBEGIN(bugprone-throwing-static-initialization): the case under test
taskgate::gate lasting{2};
const int loaded = lasting.spawn([] { return 1; }).get();
// NOLINTEND(bugprone-throwing-static-initialization)

}  // namespace

/// Adds 3 to `runs`. If the plugin `is_unloaded` next, it leaves the last of them to that.
extern "C" void use_gates(std::atomic<int>& runs, bool is_unloaded) {
    const auto count = [&runs] { runs += loaded; };
    {
        taskgate::gate passing{4};
        passing.submit(count).get();
        passing.with({.key = 1, .retry = {2, 10us}}).submit([] { throw std::runtime_error{"no"}; });
        passing.post(count);
    }
    if (is_unloaded) lasting.pause();
    lasting.post(count);
    if (!is_unloaded) lasting.wait_idle();
}
