// A rolling upgrade, beside workers that were built from the commit of release 0.1.1.

#include <array>
#include <cstdlib>

#include "../bare_link.hpp"
#include "../scenes.hpp"

namespace {

struct upgrading : scenes {
    [[nodiscard]] local::process released_worker(const char* job, int number = 0) const {
        const char* program = std::getenv("TASKGATE_RELEASED_WORKER");
        REQUIRE_MESSAGE(program != nullptr, "start this test with test/redis/deployments/run");
        return worker(job, number, program);
    }

    /// Even numbers are of the release.
    [[nodiscard]] local::process either_worker(const char* job, int number) const {
        return number % 2 == 0 ? released_worker(job, number) : worker(job, number);
    }
};

}  // namespace

TEST_CASE_FIXTURE(upgrading, "a fleet keeps its limit while each old process is replaced in turn") {
    lease = short_lease;
    SUBCASE("of 1") { size = 1; }
    SUBCASE("of 3") { size = 3; }
    std::array old{released_worker("churn", 0), released_worker("churn", 1),
                   released_worker("churn", 2)};
    std::vector<local::process> replacements;
    for (local::process& replaced : old) {
        REQUIRE(all_advance(3, 100));
        {
            // With all slots held here it dies outside a task, which keeps the meter true.
            taskgate::gate limit = gate_on(join());
            std::vector<taskgate::permit> slots(static_cast<std::size_t>(size));
            for (taskgate::permit& slot : slots) slot = limit.acquire();
            replaced.kill();
        }
        replacements.push_back(worker("churn", static_cast<int>(replacements.size())));
    }
    CHECK(all_advance(3, 100));
    finish(replacements);
    CHECK(seen->tasks.peak == size);
    if (size == 1) CHECK(seen->tokens_out_of_order == 0);
    // And back again.
    CHECK(released_worker("once").join());
}

TEST_CASE_FIXTURE(upgrading, "old and new processes wait in one queue, in order") {
    check_waiters_keep_their_order([this](int number) { return either_worker("once", number); });
}

TEST_CASE_FIXTURE(upgrading, "each version takes over the slot of the other's dead holder") {
    lease = short_lease;
    bool old_holds = false;
    SUBCASE("new after old") { old_holds = true; }
    SUBCASE("old after new") {}
    auto holder = old_holds ? released_worker("hold") : worker("hold");
    REQUIRE(eventually([&] { return seen->tasks.running == 1; }));
    auto next = old_holds ? worker("once") : released_worker("once");
    REQUIRE(comes_to(1, 1));
    holder.kill();
    CHECK(next.join());
    CHECK(seen->tokens_out_of_order == 0);
}

TEST_CASE_FIXTURE(upgrading, "a mixed fleet survives a restart, a lost queue and a resize") {
    lease = short_lease;
    std::vector<local::process> fleet;
    fleet.reserve(4);
    for (int number = 0; number < 4; ++number) fleet.push_back(either_worker("churn", number));
    restart_under_load(4);
    ask({"DEL", key("queue")});
    REQUIRE(all_advance(4, 40));
    CHECK(seen->tasks.peak == 1);
    CHECK(seen->tokens_out_of_order == 0);

    redis::resize(url, name, 2);
    CHECK(eventually([&] { return seen->tasks.peak == 2; }));
    CHECK(all_advance(4, 40));
    finish(fleet);
    CHECK(seen->tasks.peak == 2);
}

TEST_CASE_FIXTURE(upgrading,
                  "a rate holds for the new processes though old ones grant their slots") {
    rate = {.starts = 50, .per = 1h};
    taskgate::gate limit = gate_on(open(1, short_lease));
    std::vector<local::process> old;
    old.push_back(released_worker("churn"));
    std::atomic<int> started{0};
    for (int i = 0; i < 60; ++i) {
        limit.post([&] {
            seen->enter(redis::fencing_token());
            ++started;
            seen->tasks.leave();
        });
    }
    CHECK(eventually([&] { return started == 50; }));
    CHECK(all_advance(1, 40));
    CHECK(started == 50);
    limit.clear_queue();
    finish(old);
    CHECK(seen->tasks.peak == 1);
}

TEST_CASE_FIXTURE(upgrading, "a throttle holds off old processes too") {
    const auto limit = open(1);
    const auto began = std::chrono::steady_clock::now();
    bare_link{limit}->throttle(std::chrono::nanoseconds{500ms}.count());
    CHECK(released_worker("once").join());
    CHECK(std::chrono::steady_clock::now() - began >= 499ms);
}
