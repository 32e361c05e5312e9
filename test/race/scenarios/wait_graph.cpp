// Waits across threads and gates.

#include <array>
#include <memory>

#include "../../wait_tree.hpp"
#include "../scenario.hpp"

namespace race {
namespace {

/// Spawns `body`, and waits only once another thread has started it.
template <class Body>
int wait_for_on_another_thread(const taskgate::gate_view& where, Body body) {
    latch started;
    future<int> child = where.spawn([&] { return started.count_down(), body(); });
    started.wait();
    return child.get();
}

}  // namespace

SCENARIO(wait_graph, random_trees) {
    may_idle_for(10ms);  // a larger graph leaves its review to the timer
    wait_tree::forest{{.gates = 2,
                       .roots = 2,
                       .depth = 2,
                       .children = 2,
                       .uses_std_future = true,
                       .uses_own_threads = false},
                      pick,
                      expect}
        .play();
}

SCENARIO(wait_graph, a_wait_through_a_second_gate_and_back) {
    ledger book{1};
    const gate compute{1};
    const gate io{small_limit()};
    const auto back = [&] { return compute.spawn(book.work()).get(); };
    const auto through = [&] { return book.use_slot(), io.spawn(back).get(); };
    expect(succeeds(compute.spawn(through)), "the work borrows its waiter's slot");
}

SCENARIO(wait_graph, a_lender_against_the_return_of_its_key) {
    ledger one_key{1};
    const gate limit{{.concurrency = 3, .per_key = 1}};
    const auto keyed = limit.with({.key = "a"});
    const auto middle = [&] { return keyed.spawn(one_key.work()).get(); };
    future<int> top = keyed.spawn([&] {
        const int result = wait_for_on_another_thread(limit.with({}), middle);
        return one_key.use_slot(), result;
    });
    keyed.post(one_key.work());
    expect(succeeds(top), "the grandchild borrows the key");
}

SCENARIO(wait_graph, two_borrowers_of_one_key) {
    ledger one_key{1};
    const gate limit{{.concurrency = 3, .per_key = 1}};
    const auto keyed = limit.with({.key = "a"});
    const auto top = [&] {
        latch both{3};
        group members{limit};
        const auto middle = [&] { both.meet(), keyed.spawn(one_key.work()).get(); };
        members.post(middle);
        members.post(middle);
        both.meet();
        members.wait();
    };
    keyed.spawn(top).get();
    expect(one_key.ran() == 2, "they take turns");
}

// The lender runs its first member, which needs the slot of the task that waits for the second.
SCENARIO(wait_graph, a_busy_lender_against_a_change_to_its_borrower) {
    may_idle_for(10ms);
    ledger one_key{1};
    gate limit{{.concurrency = 2, .per_key = 1}};
    const gate other{1};
    latch all{3};
    std::stop_source stop;
    future<int> second;
    future<void> borrower = other.spawn([&] {
        all.meet();
        expect(succeeds(second) || stop.stop_requested(), "the work borrows the key");
    });
    future<void> lender = limit.with({.key = "a"}).spawn([&] {
        group members{limit};
        limit.pause();  // so that no worker takes the first member
        members.post([&] { limit.resume(), all.meet(), other.spawn([] {}).get(); });
        second = members.with({.key = "a", .stop = stop.get_token()}).spawn(one_key.work());
        members.wait();
        one_key.use_slot();
    });
    all.meet();
    for (unsigned turns = pick(8); turns > 0; --turns) yield();
    if (one_in(3)) stop.request_stop();
    if (one_in(3)) limit.pause(), yield(), limit.resume();
    if (one_in(3)) limit.throttle(20us, "a");
    lender.get(), borrower.get();
    settle(limit);
}

SCENARIO(wait_graph, a_waiter_against_the_destructor_of_a_dropped_task) {
    ledger book{1};
    const gate limit{1};
    gate other{1};
    other.pause();
    const auto clean_up = [&](void* /*nothing*/) { limit.spawn(book.work()).get(); };
    const auto drop = [&] {
        return other.spawn([capture = std::shared_ptr<void>{nullptr, clean_up}] { return 0; });
    };
    future<int> first = drop();
    future<int> second = drop();
    future<bool> waiter = limit.spawn([&] { return succeeds(one_in(2) ? first : second); });
    other.clear_queue();
    expect(!waiter.get() && book.ran() == 2, "what the destructors wait for borrows the slot");
}

// The item that borrows the key cancels the other's work, so the reader has a result meanwhile.
SCENARIO(wait_graph, a_streams_reader_against_the_borrower_of_its_key) {
    ledger one_key{1};
    latch both_run{2};
    gate limit{{.concurrency = 3, .per_key = 1}};
    const auto keyed = limit.with({.key = "a"});
    const auto borrow = [&] { return limit.clear_queue(), one_key.work()(); };
    const auto item = [&](int /*number*/) {
        return both_run.meet(), succeeds(keyed.spawn(borrow));
    };
    const std::array numbers{1, 2};
    const auto read = [&] {
        for ([[maybe_unused]] const bool ran : limit.stream(numbers, item, {.ordered = false})) {
            one_key.use_slot();
        }
    };
    keyed.spawn(read).get();
    expect(one_key.ran() >= 3, "the reader gets both results, and some work borrows its key");
}

SCENARIO(wait_graph, a_permit_against_the_slot_of_its_waiter) {
    ledger book{2};
    const gate limit{2};
    const auto take = [&] {
        const permit slot = limit.acquire();
        return book.work()();
    };
    expect(succeeds(limit.spawn([&] { return wait_for_on_another_thread(limit.with({}), take); })),
           "the outcome does not depend on the thread");
    settle(limit);
}

SCENARIO(wait_graph, heavy_children_run_alone) {
    ledger alone{1};
    latch both_run{2};
    const gate limit{{.concurrency = 3, .capacity = 4}};
    const auto folder = [&] {
        return both_run.meet(), limit.with({.weight = 4}).spawn(alone.work()).get();
    };
    future<int> first = limit.spawn(folder);
    future<int> second = limit.spawn(folder);
    expect(succeeds(first) && succeeds(second), "both run");
}

SCENARIO(wait_graph, a_cycle_across_gates_against_a_cancel) {
    latch both_run{2};
    gate compute{1};
    const gate io{1};
    const auto side = [&](const gate* other) {
        both_run.meet();
        return succeeds<taskgate::error>(other->spawn([] { return ledger::result; }));
    };
    future<bool> left = compute.spawn(side, &io);
    future<bool> right = io.spawn(side, &compute);
    const bool clears = one_in(2);
    if (clears) both_run.wait(), compute.clear_queue();
    const int finished = int{left.get()} + int{right.get()};
    expect(finished == 1 || (clears && finished == 0), "one gives way");
}

SCENARIO(wait_graph, two_running_tasks_that_wait_for_each_other) {
    latch both_run{2};
    gate limit{2};
    std::array<future<void>, 2> pair;
    limit.pause();
    pair[0] = limit.spawn([&] { both_run.meet(), pair[1].wait(); });
    pair[1] = limit.spawn([&] { both_run.meet(), pair[0].wait(); });
    limit.resume();
    expect(settle(limit).failed == 1, "one gives way");
}

SCENARIO(wait_graph, a_cycle_that_closes_when_a_task_ends) {
    latch may_end;
    latch has_asked;
    gate limit{2};
    limit.post([&] { may_end.wait(); });
    future<bool> stuck = limit.spawn([&] {
        future<permit> request = limit.async_acquire();
        has_asked.count_down();
        return throws<taskgate::deadlock>([&] { request.get(); });
    });
    has_asked.wait();
    limit.set_concurrency(1);
    may_end.count_down();
    expect(stuck.get(), "the last task that could move has gone");
}

// The third task may still be settling when its end is reviewed.
SCENARIO(wait_graph, a_producers_cycle_that_closes_when_a_task_has_settled) {
    latch all_run{3};
    const gate full{{.concurrency = 2, .max_pending = 1, .capacity = 3}};
    const gate other{1};
    const auto heavy = full.with({.weight = 2});
    future<void> third = full.spawn([&] {
        all_run.meet();
        for (unsigned turns = pick(16); turns > 0; --turns) yield();
        if (one_in(2)) throw failure{};
    });
    future<void> waiter = heavy.spawn([&] { all_run.meet(), other.spawn([] {}).get(); });
    future<void> producer = other.spawn([&] {
        all_run.meet();
        for (int i = 0; i < 3; ++i) heavy.post([] {});
    });
    const auto ends = [](future<void>& side) {
        return !throws<taskgate::deadlock>([&] { side.get(); });
    };
    expect(int{ends(waiter)} + int{ends(producer)} >= 1, "at most one gives way");
}

// The reader leaves its item to a worker, but the heavy task gets ahead and saves up the capacity.
SCENARIO(wait_graph, a_streams_reader_against_an_urgent_heavy_task) {
    const gate limit{{.concurrency = 4, .capacity = 3}};
    const std::array numbers{1, 2};
    latch reads;
    future<int> sum = limit.spawn([&] {
        reads.count_down();
        int total = 0;
        const auto same = [](int number) { return number; };
        for (const int each : limit.stream(numbers, same, {.ordered = false})) total += each;
        return total;
    });
    reads.wait();
    for (unsigned turns = pick(8); turns > 0; --turns) yield();
    limit.with({.priority = 1, .weight = 3}).post([] {});
    expect(sum.get() == 3, "the items borrow the reader's weight");
}

SCENARIO(wait_graph, a_waiter_in_another_gate_against_its_end) {
    ledger book{1};
    const gate compute{1};
    auto io = std::make_unique<gate>(1);
    future<int> answer = io->spawn(book.work());
    future<bool> waiter = compute.spawn([&] { return succeeds(answer); });
    io.reset();
    expect(waiter.get(), "the result arrives");
}

SCENARIO(wait_graph, a_snapshot_against_waits) {
    const gate compute{1};
    const gate io{1};
    const auto back = [&] { return compute.spawn([] { return ledger::result; }).get(); };
    future<int> answer = compute.spawn([&] { return io.spawn(back).get(); });
    expect((one_in(2) ? compute : io).snapshot().holders.size() <= 2, "it shows what runs");
    expect(succeeds(answer), "the work goes on");
}

SCENARIO(wait_graph, own_threads_against_the_end_of_the_gate) {
    ledger book{2};
    counter alive;
    {
        const gate limit{{.concurrency = 2,
                          .threads = taskgate::thread_options{.on_start = [&] { alive.add(); },
                                                              .on_exit = [&] { alive.add(-1); }}}};
        for (int i = 0; i < 3; ++i) limit.post(book.work());
    }
    expect(book.ran() == 3 && alive.read() == 0, "the gate drains and joins its threads");
}

}  // namespace race
