#pragma once

#include <memory>
#include <string>
#include <utility>

#include "support.hpp"

namespace support {

/// A task with the key "a" waits for two others, as a group or else as the tasks of `child`, and
/// runs the first itself. That needs the only slot of another gate, whose task waits for the
/// second, which is `body` and needs the key. The other gate has the `shared` limit. Returns "ok"
/// if all end well.
inline std::string outcome_behind_a_busy_lender(
    taskgate::gate& limit, const job& body, taskgate::gate* child = nullptr,
    std::shared_ptr<taskgate::shared_limit> shared = nullptr) {
    const taskgate::gate other{{.concurrency = 1, .shared = std::move(shared)}};
    latch both{2};
    taskgate::future<void> second;
    auto borrower = other.spawn([&] { both.arrive_and_wait(), second.get(); });
    const job first = [&] { limit.resume(), both.arrive_and_wait(), other.spawn(nothing).get(); };
    auto lender = limit.with({.key = "a"}).spawn([&] {
        limit.pause();  // so that no worker takes the first
        taskgate::group members{limit};
        auto of_first = child != nullptr ? child->spawn(first) : members.spawn(first);
        second = child != nullptr ? child->with({.key = "a"}).spawn(body)
                                  : members.with({.key = "a"}).spawn(body);
        child != nullptr ? child->wait_idle() : members.wait();
        of_first.get();
    });
    const std::string of_lender = outcome(lender);
    const std::string of_borrower = outcome(borrower);
    return of_lender == "ok" ? of_borrower : of_lender;
}

}  // namespace support
