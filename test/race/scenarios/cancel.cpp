// Taking tasks back while they are on their way in, or about to start.

#include <stop_token>

#include "../scenario.hpp"

namespace race {

SCENARIO(cancel, cancel_against_admission) {
    ledger book{1};
    const gate limit{1};
    limit.post(book.work());
    future<int> second = limit.spawn(book.work());
    counter claims;
    const auto cancel = [&] { claims.add(second.cancel() ? 1 : 0); };
    together(cancel, cancel);
    const bool has_run = succeeds(second);
    expect(claims.read() == (has_run ? 0 : 1), "cancel is true once, if the task will not run");
    expect(succeeds(limit.spawn(book.work())), "the slot comes back");
    expect(book.ran() == (has_run ? 3 : 2), "a cancelled task does not run");
}

SCENARIO(cancel, clear_against_push) {
    ledger book{1};
    gate limit{1};
    std::size_t cleared = 0;
    unsigned lost = 0;
    const auto produce = [&] {
        std::array answers{limit.spawn(book.work()), limit.spawn(book.work()),
                           limit.spawn(book.work())};
        for (future<int>& each : answers) lost += succeeds(each) ? 0U : 1U;
    };
    together(produce, [&] { cleared = limit.clear_queue(); });
    expect(cleared == lost && book.ran() + lost == 3, "each task either runs or is cleared");
    expect(settle(limit).cancelled == lost, "the gate counts what it cleared");
}

SCENARIO(cancel, clear_finds_what_was_pushed_before) {
    latch has_started;
    latch may_end;
    ledger book{1};
    gate limit{1};
    limit.post([&] { has_started.count_down(), may_end.wait(); });
    has_started.wait();
    together([&] { limit.post(book.work()); }, [&] { limit.post(book.work()); });
    expect(limit.clear_queue() == 2, "clear_queue sees every earlier submit");
    may_end.count_down();
}

SCENARIO(cancel, stop_token_against_push) {
    latch may_end;
    ledger book{1};
    const gate limit{1};
    limit.post([&] { may_end.wait(); });
    std::stop_source source;
    const auto produce = [&] {
        expect(!succeeds(limit.with({.stop = source.get_token()}).spawn(book.work())),
               "a stopped task settles without a slot");
    };
    together(produce, produce, [&] { source.request_stop(); });
    may_end.count_down();
    expect(succeeds(limit.spawn(book.work())), "the gate goes on");
}

SCENARIO(cancel, stop_token_against_start_and_end) {
    ledger book{1};
    const gate limit{1};
    std::stop_source source;
    const auto produce = [&] {
        limit.with({.stop = source.get_token()}).post(book.work());
        limit.with({.stop = source.get_token()}).spawn(book.work()).wait();
    };
    together(produce, [&] { source.request_stop(); });
    expect(settle(limit).succeeded == book.ran(), "a task that runs succeeds");
}

SCENARIO(cancel, a_task_is_either_refused_or_asked_to_stop) {
    gate limit{1};
    std::stop_source source;
    future<int> answer = limit.with({.stop = source.get_token()}).spawn(wait_for_stop);
    const unsigned way = pick(3);
    if (way == 0) source.request_stop();
    if (way == 1) answer.cancel();
    if (way == 2) limit.cancel();
    answer.wait();
    settle(limit);
}

SCENARIO(cancel, close_against_push) {
    ledger book{1};
    gate limit{1};
    unsigned accepted = 0;
    std::uint64_t accepted_before_close = 0;
    const auto produce = [&] {
        while (accepted < 3 && !throws<taskgate::closed>([&] { limit.post(book.work()); })) {
            ++accepted;
        }
    };
    together(produce, [&] {
        limit.close();
        accepted_before_close = limit.stats().submitted;
    });
    expect(settle(limit).succeeded == accepted, "every accepted task runs");
    expect(accepted == accepted_before_close, "nothing gets in after close");
}

SCENARIO(cancel, group_cancel_against_push) {
    const gate limit{small_limit()};
    group members{limit};
    const auto produce = [&] {
        members.post(wait_for_stop);
        members.spawn(wait_for_stop).wait();
    };
    together(produce, [&] { members.cancel(); });
    members.wait();
    expect(members.spawn([] { return true; }).get(), "after wait the group can be used again");
}

SCENARIO(cancel, group_failure_against_push) {
    ledger book{2};
    const gate limit{small_limit()};
    group members{limit};
    together([&] { members.post([] { throw failure{}; }); },
             [&] { members.post(book.work()), members.post(book.work()); });
    expect(throws<failure>([&] { members.wait(); }), "wait throws the first failure");
    expect(book.alive() == 0, "wait outlasts every member");
    settle(limit);
}

}  // namespace race
