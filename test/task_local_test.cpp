#include <taskgate/task_local.hpp>

#include <optional>

#include "support.hpp"

using namespace support;

namespace {

const taskgate::task_local<int> request_id;

int current_id() { return request_id.get() != nullptr ? *request_id.get() : -1; }

}  // namespace

TEST_CASE("a task_local is null until set, and scopes nest") {
    const taskgate::task_local<std::unique_ptr<int>> other;
    CHECK(request_id.get() == nullptr);
    {
        const auto outer = request_id.set(1);
        CHECK(other.get() == nullptr);
        {
            const auto beside = other.set(std::make_unique<int>(7));
            const auto inner = request_id.set(2);
            CHECK(current_id() == 2);
            CHECK(**other.get() == 7);
        }
        CHECK(current_id() == 1);
        elsewhere([] { CHECK(current_id() == -1); }).get();
    }
    CHECK(request_id.get() == nullptr);
}

TEST_CASE("a task sees what was set where it was submitted, and the next task does not") {
    gate limit{either_way({.concurrency = 1})};
    limit.pause();
    std::vector<taskgate::future<int>> seen;
    for (const int id : {1, 2}) {
        {
            const auto scope = request_id.set(id);
            seen.push_back(limit.spawn(current_id));
        }
        seen.push_back(limit.spawn(current_id));
    }
    limit.resume();
    CHECK(taskgate::get_all(seen) == std::vector{1, -1, 2, -1});
}

TEST_CASE("a task_local follows every verb, other gates and retries") {
    std::atomic<int> seen{0};
    const job look = [&] { seen += current_id(); };
    gate other{1};
    gate limit{2};
    taskgate::group members{limit};
    const auto scope = request_id.set(1);
    limit.post(look);
    limit.submit(look);
    members.post(look);
    limit.post(job{[&] { other.submit(look).get(); }});
    limit.for_each(numbers(2), [&](int /*item*/) { look(); });
    limit.with({.retry = {.attempts = 2, .backoff = 1ms}}).submit(job{[&] {
        look();
        throw std::runtime_error{"again"};
    }});
    limit.wait_idle();
    CHECK(seen == 8);
}

TEST_CASE("work that a waiter runs sees its own values, and leaves the waiter's alone") {
    const gate limit{either_way({.concurrency = 1})};
    const job parent = [&] {
        auto without = limit.spawn(current_id);
        taskgate::future<int> with;
        {
            const auto scope = request_id.set(1);
            with = limit.spawn(current_id);
        }
        const auto scope = request_id.set(2);
        CHECK(without.get() == -1);
        CHECK(with.get() == 1);
        CHECK(current_id() == 2);
    };
    limit.spawn(parent).get();
}

TEST_CASE("a task keeps its values alive until it has ended or is cancelled") {
    const taskgate::task_local<std::shared_ptr<int>> local;
    const auto witness = std::make_shared<int>();
    gate limit{1};
    for (const bool cancel : {false, true}) {
        limit.pause();
        {
            const auto scope = local.set(witness);
            limit.post(nothing);
        }
        CHECK(witness.use_count() == 2);
        if (cancel) limit.clear_queue();
        limit.resume();
        limit.wait_idle();
        CHECK(witness.use_count() == 1);
    }
}

TEST_CASE("a new task_local at an old address does not see the old value") {
    std::optional<taskgate::task_local<int>> local{std::in_place};
    gate limit{1};
    limit.pause();
    {
        const auto scope = local->set(1);
        limit.post(job{[&] { CHECK(local->get() == nullptr); }});
    }
    local.emplace();
}

TEST_CASE("a long relay of tasks that each set a value overflows no stack") {
    const int length = scaled(200'000);
    int last = 0;
    gate limit{1};
    const job relay = [&] {
        last = current_id();
        const auto scope = request_id.set(last + 1);
        if (last < length) limit.post(relay);
    };
    limit.post(relay);
    limit.wait_idle();
    CHECK(last == length);
}
