// Gates and groups that end while they are in use.

#include <memory>

#include <taskgate/limit_function.hpp>

#include "../scenario.hpp"

namespace race {

SCENARIO(lifetime, destruction_against_a_task_that_submits) {
    const unsigned slots = small_limit();
    ledger book{slots};
    int written = 0;
    {
        const gate limit{slots};
        limit.post([&] {
            limit.post(book.work());
            limit.post([&] { written = 1, limit.post(book.work()); });
        });
    }
    expect(book.ran() == 2 && written == 1, "destruction waits for what tasks submit");
}

SCENARIO(lifetime, destruction_against_a_result_that_submits) {
    struct parting {
        parting(const gate& to, ledger& from) : limit{to}, book{from} {}
        ~parting() { limit.post(book.work()); }
        const gate& limit;
        ledger& book;
    };
    ledger book{1};
    {
        const gate limit{1};
        limit.spawn([&] { return std::make_unique<parting>(limit, book); });
    }
    expect(book.ran() == 1, "destruction waits for what a result's destructor submits");
}

SCENARIO(lifetime, a_task_destroys_its_gate_against_its_own_submit) {
    ledger book{2};
    latch is_destroyed;
    const auto* limit = new gate{small_limit()};
    // Only the first task with a deadline comes in person. The second is pushed.
    future<int> other = limit->with({.start_within = 1h}).spawn(book.work());
    const auto destroy = [&, limit] {
        delete limit;
        is_destroyed.count_down();
    };
    if (one_in(2)) {
        limit->post(destroy);
    } else {
        limit->with({.start_within = 1h}).post(destroy);
    }
    expect(succeeds(other), "the other tasks still run");
    is_destroyed.wait();
}

SCENARIO(lifetime, a_limit_function_ends_against_its_tasks) {
    ledger book{1};
    auto answers = [&] {
        const auto limited = taskgate::limit_function([&] { return book.work()(); }, 1);
        return std::array{limited(), limited()};
    }();
    for (auto& each : answers) expect(succeeds(each), "its tasks still run");
}

SCENARIO(lifetime, destruction_against_the_alarm) {
    ledger book{1};
    const gate limit{1};
    limit.with({.start_within = 1ms}).spawn(book.work());
}

SCENARIO(lifetime, destruction_against_the_release_of_a_permit) {
    ledger book{1};
    auto limit = std::make_unique<gate>(1);
    permit slot = limit->acquire();
    limit->post(book.work());
    const future<permit> request = limit->async_acquire();
    together([&] { limit.reset(); }, [&] { slot.release(); });
    expect(book.ran() == 1, "destruction drains the queue");
    request.wait();
}

SCENARIO(lifetime, a_member_destroys_its_group) {
    ledger book{2};
    const gate limit{small_limit()};
    auto* members = new group{limit};
    members->post(book.work());
    members->post([&, members] {
        members->post(book.work());
        delete members;
    });
    expect(settle(limit).succeeded == 3, "the other members still run");
}

}  // namespace race
