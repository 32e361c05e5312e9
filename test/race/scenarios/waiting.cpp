// Tasks that wait for tasks, and callers that wait for groups.

#include <vector>

#include "../scenario.hpp"

namespace race {

SCENARIO(waiting, a_waiter_against_its_childs_completion) {
    const unsigned slots = small_limit();
    ledger book{slots};
    const gate limit{slots};
    const auto parent = [&] {
        future<int> child = limit.spawn(book.work());
        book.use_slot();
        return child.get();
    };
    future<int> first = limit.spawn(parent);
    if (one_in(2)) limit.post(parent);
    expect(succeeds(first), "the child runs");
    settle(limit);
}

SCENARIO(waiting, a_waiter_against_the_cancel_of_its_child) {
    ledger book{2};
    gate limit{small_limit()};
    latch has_started;
    const future<void> parent = limit.spawn([&] {
        has_started.count_down();
        succeeds(limit.spawn(book.work()));
    });
    has_started.wait();
    limit.clear_queue();
    parent.wait();
    expect(settle(limit).failed == 0, "the child runs or is cancelled");
}

SCENARIO(waiting, two_waiters_for_one_child) {
    ledger book{1};
    const gate limit{2};
    const auto parent = [&] {
        const future<int> child = limit.spawn(book.work());
        const future<void> sibling = limit.spawn([&] { child.wait(); });
        child.wait();
        sibling.wait();
    };
    limit.spawn(parent).get();
    expect(book.ran() == 1, "the child runs once");
}

SCENARIO(waiting, a_waiter_against_the_release_of_a_key) {
    ledger one_key{1};
    const gate limit{{.concurrency = 2, .per_key = 1}};
    limit.with({.key = "a"}).post(one_key.work());
    const auto parent = [&] { return limit.with({.key = "a"}).spawn(one_key.work()).get(); };
    expect(succeeds(limit.spawn(parent)), "the child runs once its key is free");
}

SCENARIO(waiting, two_waiters_that_want_each_others_key) {
    latch both_run{2};
    const gate limit{{.concurrency = 2, .per_key = 1}};
    const auto parent = [&](const char* other_key) {
        both_run.meet();
        return succeeds<taskgate::deadlock>(
            limit.with({.key = other_key}).spawn([] { return ledger::result; }));
    };
    future<bool> first = limit.with({.key = "a"}).spawn(parent, "b");
    future<bool> second = limit.with({.key = "b"}).spawn(parent, "a");
    expect(first.get() != second.get(), "one child gives way, and the other runs");
}

SCENARIO(waiting, a_wait_for_a_group_against_its_members) {
    const unsigned slots = small_limit();
    ledger book{slots};
    const gate limit{slots};
    const auto fork_and_join = [&] {
        int written = 0;
        group members{limit};
        members.post(book.work());
        members.post([&] { members.post([&] { written = 1; }); });
        members.wait();
        expect(written == 1 && book.alive() == 0, "wait outlasts every member");
    };
    if (one_in(2)) return fork_and_join();
    limit.spawn(fork_and_join).get();
}

SCENARIO(waiting, a_map_against_its_items) {
    const gate limit{small_limit()};
    const std::vector items{1, 2, 3};
    const auto map = [&] {
        expect(limit.map(items, [](int item) { return item; }) == items, "results come in order");
    };
    if (one_in(2)) return map();
    limit.spawn(map).get();
}

SCENARIO(waiting, a_stream_ends_against_its_items) {
    ledger book{2};
    const gate limit{small_limit()};
    const std::vector items{1, 2, 3, 4, 5, 6};
    const auto pass_on = [&](int item) { return book.use_slot(), item; };
    int last = 0;
    for (const int item : limit.stream(items, pass_on, {.window = 2 + pick(3)})) {
        expect(item == ++last, "results come in order");
        if (one_in(3)) break;
    }
    expect(limit.active_count() == 0, "the end of a stream waits for its tasks");
}

}  // namespace race
