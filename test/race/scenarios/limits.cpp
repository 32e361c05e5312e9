// Trees of gates, and the limits for keys, costs and throttles.

#include <array>
#include <memory>
#include <optional>

#include "../scenario.hpp"

namespace race {
namespace {

using taskgate::gate_options;

std::chrono::nanoseconds time_now() { return std::chrono::nanoseconds{read_clock()}; }

std::unique_ptr<gate> child_of(const gate& parent, gate_options options = {}) {
    options.parent = &parent;
    return std::make_unique<gate>(std::move(options));
}

/// Two threads use a tree three deep, each gate of which draws its own limits.
class tree_user {
public:
    void run() {
        const auto act_thrice = [this] {
            for (int i = 0; i < 3; ++i) act(true);
        };
        together(act_thrice, act_thrice);
        settle(root_);
        settle(*leaf_);
        if (one_in(2)) middle_.reset();
    }

private:
    static gate_options some_limits() {
        gate_options chosen{.concurrency = small_limit(),
                            .fair = one_in(3),
                            .adaptive = one_in(4),
                            .on_error = [](std::exception_ptr /*error*/) { step(); }};
        if (one_in(3)) chosen.max_pending = small_limit();
        if (one_in(4)) chosen.capacity = 2;
        if (one_in(3)) chosen.per_key = 1;
        if (one_in(3)) chosen.per_key_pending = 1;
        if (one_in(4)) chosen.per_key_rate = {.starts = 1, .per = 20us};
        if (one_in(4)) chosen.rate = {.per = 20us, .cost = 2};
        return chosen;
    }

    static taskgate::task_options some_options() {
        taskgate::task_options chosen{.weight = small_limit(), .cost = pick(4)};
        if (!one_in(3)) chosen.key = pick(2);
        if (one_in(6)) chosen.priority = 1;
        if (one_in(6)) chosen.start_within = 10us;
        if (one_in(3)) chosen.retry = {.attempts = 2, .backoff = 10us};
        return chosen;
    }

    gate& some_gate() { return *std::array{&root_, middle_.get(), leaf_.get()}.at(pick(3)); }

    auto body(bool may_nest) {
        return [this, may_nest] {
            book_.use_slot();
            if (one_in(5)) taskgate::this_task::set_cost(pick(4));
            if (one_in(5)) taskgate::this_task::set_weight(pick(4));
            if (may_nest && one_in(2)) act(false);
            if (one_in(6)) throw taskgate::throttled{20us};
        };
    }

    void act(bool is_outside) {
        try {
            one_in(4) ? steer(some_gate()) : send(some_gate(), is_outside);
        } catch (const taskgate::error&) {  // Ignored: a random action may be rejected
        }
    }

    void send(const gate& limit, bool is_outside) {
        const taskgate::gate_view to = limit.with(some_options());
        switch (pick(is_outside ? 6 : 5)) {
            case 0:
                return limit.post(book_.work());
            case 1:
                return static_cast<void>(to.try_post(book_.work()));
            case 2:
                return to.post(body(is_outside));
            case 3:
                return to.spawn(body(is_outside)).get();
            case 4:
                return child_of(limit, some_limits())->with(some_options()).post(body(false));
            default:
                const permit slot = to.acquire();
                book_.use_slot();
        }
    }

    static void steer(gate& limit) {
        switch (pick(6)) {
            case 0:
                return static_cast<void>(limit.cancel());
            case 1:
                return limit.throttle(20us, one_in(2) ? pick(2) : taskgate::task_key{});
            case 2:
                return limit.set_per_key_pending(small_limit());
            case 3:
                return limit.set_per_key_rate({.starts = small_limit(), .per = 20us});
            case 4:
                return limit.close();
            default:
                limit.pause();
                limit.resume();
        }
    }

    ledger book_{2};
    gate root_{some_limits()};
    std::unique_ptr<gate> middle_ = child_of(root_, some_limits());
    const std::unique_ptr<gate> leaf_ = child_of(*middle_, some_limits());
};

}  // namespace

SCENARIO(limits, three_levels_against_each_other) {
    const unsigned slots = small_limit();
    ledger book{slots};
    const gate root{slots};
    const gate middle{{.concurrency = small_limit(), .parent = &root}};
    const gate leaf{{.concurrency = small_limit(), .parent = &middle}};
    const auto use = [&](const gate& limit) {
        limit.post(book.work());
        expect(succeeds(limit.spawn(book.work())), "the task runs");
    };
    together([&] { use(root); }, [&] { use(middle); }, [&] { use(leaf); });
    expect(settle(root).succeeded == 6, "an ancestor counts its descendants' tasks");
}

SCENARIO(limits, three_levels_end_at_once) {
    ledger book{1};
    auto root = std::make_unique<gate>(1);
    auto middle = child_of(*root);
    auto leaf = child_of(*middle);
    const auto use_and_end = [&](std::unique_ptr<gate>& limit) {
        future<int> answer = limit->with({.key = 0}).spawn(book.work());
        limit.reset();
        expect(answer.ready() && succeeds(answer), "destruction waits for the gate's tasks");
    };
    together([&] { use_and_end(root); }, [&] { use_and_end(middle); }, [&] { use_and_end(leaf); });
}

SCENARIO(limits, a_task_destroys_one_gate_against_the_end_of_the_other) {
    ledger book{1};
    latch is_destroyed;
    auto parent = std::make_unique<gate>(1);
    auto child = child_of(*parent);
    const bool task_ends_parent = one_in(2);
    gate* const by_task = (task_ends_parent ? parent : child).release();
    std::unique_ptr<gate>& by_thread = task_ends_parent ? child : parent;
    future<int> first = by_task->spawn(book.work());
    future<int> second = by_thread->spawn(book.work());
    (one_in(2) ? *by_task : *by_thread).post([&, by_task] {
        delete by_task;
        is_destroyed.count_down();
    });
    by_thread.reset();
    expect(succeeds(first) && succeeds(second), "the other tasks still run");
    is_destroyed.wait();
}

SCENARIO(limits, the_timer_grants_the_last_permit_of_an_abandoned_child) {
    may_idle_for(1ms);
    latch is_freed;
    const auto on_destruction = [&](void* /*nothing*/) {
        expect(!is_timer_thread(), "the timer's thread runs no user code");
        is_freed.count_down();
    };
    const gate parent{1};
    gate* const child =
        child_of(parent, {.rate = {.starts = 1, .per = 200us},
                          .on_error = [capture = std::shared_ptr<void>{nullptr, on_destruction}](
                                          std::exception_ptr /*error*/) {}})
            .release();
    const auto ask_and_leave = [child] { return std::unique_ptr<gate>{child}->async_acquire(); };
    static_cast<void>(child->spawn(ask_and_leave).get().get());
    is_freed.wait();
}

SCENARIO(limits, the_last_gate_of_a_tree_against_its_threads) {
    ledger book{1};
    bool has_exited = false;
    auto root = std::make_unique<gate>(
        gate_options{.concurrency = 1,
                     .threads = taskgate::thread_options{.on_exit = [&] { has_exited = true; }}});
    auto child = child_of(*root);
    root.reset();
    child->post([&] { book.use_slot(); });
    child.reset();
    expect(has_exited, "the last gate joins the threads");
}

SCENARIO(limits, tasks_fill_and_destroy_children) {
    const unsigned slots = small_limit();
    ledger book{slots};
    const gate root{slots};
    const auto upload = [&] {
        int parts = 0;
        {
            const gate file{{.concurrency = 1, .max_pending = 1, .parent = &root}};
            for (int i = 0; i < 3; ++i) file.post([&] { ++parts, book.use_slot(); });
            if (one_in(2)) file.wait_idle();
        }
        expect(parts == 3, "a child's destruction waits for its tasks");
    };
    root.post(upload);
    root.post(upload);
    expect(settle(root).succeeded == 8, "every part runs");
}

SCENARIO(limits, an_ancestors_close_against_a_blocked_producer) {
    ledger book{1};
    gate root{1};
    const gate middle{{.per_key_pending = 1, .parent = &root}};
    const gate leaf{{.max_pending = small_limit(), .parent = &middle}};
    unsigned accepted = 0;
    const auto produce = [&] {
        for (; accepted < 4; ++accepted) leaf.with({.key = 0}).post(book.work());
    };
    together([&] { throws<taskgate::closed>(produce); }, [&] { root.close(); });
    expect(throws<taskgate::closed>([&] { leaf.post(book.work()); }), "a close reaches down");
    expect(settle(root).succeeded == accepted, "what was accepted runs");
}

SCENARIO(limits, producers_against_per_key_pending) {
    ledger book{2};
    const gate root{{.concurrency = 2, .per_key = 1, .per_key_pending = 1, .fair = one_in(2)}};
    const gate child{{.parent = &root}};
    const auto produce = [&] {
        const taskgate::gate_view to = (one_in(2) ? root : child).with({.key = pick(2)});
        for (int i = 0; i < 3; ++i) to.post(book.work());
    };
    together(produce, produce);
    expect(settle(root).succeeded == 6, "every producer gets its place");
}

SCENARIO(limits, tasks_that_can_start_against_a_bound) {
    latch may_end;
    const gate root{{.concurrency = 3, .max_pending = 1, .per_key_pending = 1}};
    const gate child{{.parent = &root}};
    const auto offer = [&] {
        const taskgate::gate_view to = (one_in(2) ? root : child).with({.key = 0});
        expect(to.try_post([&] { may_end.wait(); }), "a task that can start is not refused");
    };
    together(offer, offer, offer);
    may_end.count_down();
}

SCENARIO(limits, a_keys_window_against_its_end) {
    may_idle_for(4ms);
    const gate root{{.concurrency = 2, .per_key_rate = {.starts = 1, .per = 1ms}}};
    const auto began = time_now();
    counter starts;
    const auto produce = [&] {
        const auto own = child_of(root);
        (one_in(2) ? root : *own).with({.key = 0}).post([&] {
            const auto earlier = starts.add() - 1;
            expect(time_now() - began >= earlier * 1ms, "a key's rate holds");
        });
    };
    together(produce, [&] { produce(), sleep_for(1ms), produce(); });
    expect(settle(root).succeeded == 3, "every task runs");
}

// It may not idle, so it fails if the second task has to wait for the window or for the first.
SCENARIO(limits, a_lower_cost_and_weight_against_push) {
    latch both{2};
    const gate root{{.concurrency = 2, .capacity = 4, .rate = {.per = 1h, .cost = 4}}};
    const gate child{{.per_key_rate = {.per = 1h, .cost = 4}, .parent = &root}};
    const auto produce = [&] {
        child.with({.weight = 3, .cost = 3, .key = 0}).post([&] {
            taskgate::this_task::set_cost(1);
            taskgate::this_task::set_weight(1);
            both.meet();
        });
    };
    together(produce, produce);
    both.wait();
}

SCENARIO(limits, a_throttle_against_push_and_a_waiter) {
    may_idle_for(2ms);
    const gate limit{{.concurrency = 1, .adaptive = one_in(2)}};
    const taskgate::task_key key = one_in(2) ? 0 : taskgate::task_key{};
    std::optional<std::chrono::nanoseconds> refused_at;
    const auto call = [&] {
        if (!refused_at) {
            refused_at = time_now();
            throw taskgate::throttled{1ms};
        }
        expect(time_now() - *refused_at >= 1ms, "nothing starts while it is throttled");
        return ledger::result;
    };
    const auto produce = [&] {
        const auto to = limit.with({.key = key, .retry = {.attempts = 2, .backoff = 10us}});
        expect(succeeds(to.spawn(call)), "the retry succeeds");
    };
    together(produce, [&] { one_in(2) ? produce() : limit.spawn(produce).get(); });
}

SCENARIO(limits, a_retry_against_the_next_of_its_key) {
    may_idle_for(1ms);
    const gate root{{.concurrency = 2, .per_key = 1}};
    const gate child{{.fair = one_in(2), .parent = &root}};
    const auto account =
        (one_in(2) ? root : child).with({.key = 0, .retry = {.attempts = 2, .backoff = 10us}});
    int applied = 0;
    bool has_failed = false;
    for (int event = 0; event < 3; ++event) {
        account.post([&, event] {
            if (one_in(2) && !std::exchange(has_failed, true)) throw failure{};
            expect(applied++ == event, "a retry keeps its key's order");
        });
    }
    expect(settle(root).succeeded == 3, "every event is applied");
}

SCENARIO(limits, every_limit_in_a_tree) {
    may_idle_for(2ms);
    tree_user{}.run();
}

}  // namespace race
