// Gates with a parent. A window or a throttle of an hour stands for one that does not end, and
// `try_acquire` asks whether a task could start now.

#include <array>
#include <optional>
#include <set>

#include "support.hpp"

using namespace support;

namespace {

/// Three gates, each the parent of the next.
struct lineage {
    explicit lineage(taskgate::gate_options of_root) : root{std::move(of_root)} {}

    gate root;
    gate middle{{.parent = &root}};
    gate leaf{{.parent = &middle}};
};

}  // namespace

TEST_CASE("a task counts against its gate and every ancestor") {
    std::array<gauge, 2> in_middle;
    std::array<gauge, 4> in_leaf;
    gauge in_root;
    {
        const gate root{5};
        const std::array<gate, 2> middles{gate{{.concurrency = 3, .parent = &root}},
                                          gate{{.concurrency = 3, .parent = &root}}};
        std::array<std::optional<gate>, 4> leaves;
        for (std::size_t i = 0; i < leaves.size(); ++i) {
            leaves.at(i).emplace(
                taskgate::gate_options{.concurrency = 2, .parent = &middles.at(i / 2)});
        }
        for (std::size_t i = 0; i < 2000; ++i) {
            leaves.at(i % 4).value().post(job{[&, leaf = i % 4] {
                in_root.add(1);
                in_middle.at(leaf / 2).add(1);
                in_leaf.at(leaf).visit();
                in_middle.at(leaf / 2).add(-1);
                in_root.add(-1);
            }});
        }
        root.wait_idle();
        CHECK(root.stats().succeeded == 2000);
        CHECK(middles[0].stats().succeeded == 1000);
        CHECK(leaves[0].value().stats().succeeded == 500);
    }
    CHECK(in_root.peak() <= 5);
    for (const gauge& each : in_middle) CHECK(each.peak() <= 3);
    for (const gauge& each : in_leaf) CHECK(each.peak() <= 2);
}

TEST_CASE("children fill their parent, whether or not either has a limit") {
    for (const taskgate::bound limit : {taskgate::bound{6}, taskgate::bound{taskgate::unlimited}}) {
        const gate root{limit};
        const gate narrow{{.concurrency = 2, .parent = &root}};
        gate wide{{.parent = &root}};
        const blocker two{narrow, 2};
        check_all_slots_work(wide, 4);
    }
}

TEST_CASE("a task that waits for its own gate holds nothing of its parent's") {
    const gate root{{.concurrency = 2, .capacity = 2, .rate = {.starts = 2, .per = 1h}}};
    gate child{{.concurrency = 1, .parent = &root}};
    const blocker first{child};
    const auto waiting = child.spawn(never);
    CHECK(root.active_count() == 1);
    CHECK(root.pending_count() == 1);
    CHECK(outcome(root.spawn(nothing)) == "ok");
    CHECK(child.clear_queue() == 1);
}

TEST_CASE("a task that waits for an ancestor holds nothing of its own gate's") {
    gate root{1};
    const gate middle{{.parent = &root}};
    const gate leaf{{.per_key = 1, .rate = {.starts = 1, .per = 1h}, .parent = &middle}};
    blocker full{root};
    const auto waiting = leaf.with({.key = "a"}).spawn(never);
    CHECK(stays_unready(waiting));
    CHECK(leaf.active_count() + middle.active_count() == 0);
    CHECK(leaf.snapshot().pending.parent == 1);
    CHECK(waiting.cancel());
    full.release();
    CHECK(outcome(leaf.with({.key = "a"}).spawn(nothing)) == "ok");
}

TEST_CASE("sibling gates and their parent's own tasks take turns") {
    journal log;
    gate root{{.concurrency = 1, .ageing = 1h}};
    const gate busy{{.parent = &root}};
    const gate quiet{{.parent = &root}};
    root.pause();
    for (int i = 0; i < 4; ++i) busy.post(log.writer("busy"));
    for (int i = 0; i < 2; ++i) quiet.post(log.writer("quiet"));
    for (int i = 0; i < 2; ++i) root.post(log.writer("own"));
    quiet.with({.priority = 1}).post(log.writer("urgent"));
    root.resume();
    root.wait_idle();
    CHECK(log.text() == "urgent busy own quiet busy own quiet busy busy");
}

TEST_CASE("a gate with many children gets no more turns than its sibling") {
    journal log;
    gate root{1};
    const gate large{{.parent = &root}};
    const gate first{{.parent = &large}};
    const gate second{{.parent = &large}};
    const gate small{{.parent = &root}};
    root.pause();
    for (int i = 0; i < 2; ++i) first.post(log.writer("1"));
    for (int i = 0; i < 2; ++i) second.post(log.writer("2"));
    for (int i = 0; i < 3; ++i) small.post(log.writer("s"));
    root.resume();
    root.wait_idle();
    CHECK(log.text() == "1 s 2 s 1 s 2");
}

TEST_CASE("a parent saves its capacity up for a child's heavy task") {
    const gate root{{.capacity = 4}};
    const gate heavy{{.parent = &root}};
    const gate light{{.parent = &root}};
    blocker one{light};
    auto big = heavy.with({.weight = 4}).spawn(nothing);
    auto small = light.spawn(job{[&] { CHECK(heavy.stats().succeeded == 1); }});
    CHECK(stays_unready(small));
    one.release();
    CHECK(outcome(big) == "ok");
    CHECK(outcome(small) == "ok");
}

TEST_CASE("an ancestor's pause reaches its descendants, and theirs does not reach it") {
    lineage tree{{.concurrency = 2}};
    tree.root.pause();
    auto held = tree.leaf.spawn(nothing);
    tree.leaf.resume();
    CHECK(stays_unready(held));
    tree.middle.pause();
    tree.root.resume();
    CHECK(outcome(tree.root.spawn(nothing)) == "ok");
    CHECK(stays_unready(held));
    tree.middle.resume();
    CHECK(outcome(held) == "ok");
}

TEST_CASE("an ancestor's close reaches its descendants, their producers and later children") {
    gate root{1};
    gate middle{{.parent = &root}};
    const gate leaf{{.max_pending = 1, .parent = &middle}};
    blocker full{root};
    auto accepted = leaf.spawn(job{[&] { leaf.post(nothing); }});
    auto producer = elsewhere([&] { leaf.post(never); });
    CHECK(stays_unready(producer));

    middle.close();
    CHECK(outcome(producer) == "closed");
    CHECK(outcome_of([&] { static_cast<void>(leaf.acquire()); }) == "closed");
    CHECK(outcome_of([&] { gate{{.parent = &middle}}.post(never); }) == "closed");
    root.post(nothing);
    full.release();
    CHECK(outcome(accepted) == "ok");
    root.wait_idle();
    CHECK(leaf.stats().succeeded == 2);
}

TEST_CASE("an ancestor's cancel reaches its descendants, and no other gate") {
    lineage tree{{.concurrency = 3}};
    const gate aside{{.parent = &tree.root}};
    auto retrying =
        tree.leaf.with({.retry = {.attempts = 2, .backoff = 1h}}).spawn(failing("once"));
    wait_until([&] { return tree.leaf.snapshot().pending.retry == 1; });
    latch started{3};
    auto running = tree.leaf.spawn(stoppable(started));
    std::array others{aside.spawn(stoppable(started)), tree.root.spawn(stoppable(started))};
    started.wait();
    auto queued = tree.leaf.spawn(never);
    auto queued_aside = aside.spawn(nothing);

    CHECK(tree.middle.cancel() == 2);
    CHECK(outcome(running) == "ok");
    CHECK(outcome(queued) == "cancelled");
    CHECK(outcome(retrying) == "cancelled");
    CHECK(outcome(queued_aside) == "ok");
    for (const auto& each : others) CHECK(stays_unready(each));
    tree.root.cancel();
}

TEST_CASE("wait_idle waits for descendants, and not for ancestors or siblings") {
    lineage tree{{.concurrency = 4}};
    const gate aside{{.parent = &tree.root}};
    blocker below{tree.leaf};
    CHECK_FALSE(tree.root.wait_idle_for(5ms));
    CHECK(aside.wait_idle_for(0s));
    below.release();
    tree.root.wait_idle();

    const blocker above{tree.root};
    tree.leaf.post(nothing);
    tree.middle.wait_idle();
    CHECK(tree.middle.stats().succeeded == 2);
    CHECK_THROWS_AS(tree.leaf.spawn(job{[&] { tree.root.wait_idle(); }}).get(), std::logic_error);
}

TEST_CASE("a task of the parent may fill, wait for and destroy a child, even at a limit of 1") {
    gate root{either_way({.max_pending = 2})};
    for (const int limit : {1, 2, 8}) {
        CAPTURE(limit);
        root.set_concurrency(limit);
        std::atomic<int> ran{0};
        root.for_each(numbers(8), [&](int file) {
            gauge alive;
            std::atomic<int> own{0};
            {
                const gate child{{.concurrency = 2, .max_pending = 3, .parent = &root}};
                for (int part = 0; part < 40; ++part) {
                    child.post(
                        job{[&, buffer = on_destruction([&] { alive.add(-1); })] { ++own; }});
                    alive.add(1);
                    CHECK(child.pending_count() <= 3 + 2);
                }
                if (file % 2 == 0) {
                    child.wait_idle();
                    CHECK(own == 40);
                }
            }
            CHECK(alive.level() == 0);
            ran += own;
        });
        CHECK(ran == 8 * 40);
    }
}

TEST_CASE("a task that waits for any one of several needs no second worker of an arena") {
    const gate root{either_way({.concurrency = 8})};
    const job waits = [&] {
        const gate child{{.concurrency = 1, .max_pending = 1, .parent = &root}};
        for (int i = 0; i < 5; ++i) child.post(nothing);
        int sum = 0;
        for (const int each : root.stream(numbers(4), twice, {.ordered = false})) sum += each;
        CHECK(sum == 12);
    };
    CHECK(outcome(root.spawn(waits)) == "ok");
}

TEST_CASE("tasks make children of children, each at a limit of 1") {
    const std::function<int(const gate&, int)> count_leaves = [&](const gate& above, int depth) {
        if (depth == 0) return 1;
        const gate own{{.concurrency = 1, .max_pending = 1, .parent = &above}};
        std::vector<taskgate::future<int>> below(3);
        for (auto& each : below) each = own.spawn(count_leaves, std::cref(own), depth - 1);
        int total = 0;
        for (auto& each : below) total += each.get();
        return total;
    };
    const gate root{either_way({.concurrency = 1})};
    CHECK(root.spawn(count_leaves, std::cref(root), 4).get() == 81);
}

TEST_CASE("a child's max_pending refuses a task of the parent") {
    const gate root{2};
    gate child{{.max_pending = 2, .parent = &root}};
    child.pause();
    root.spawn(job{[&] {
            CHECK(child.try_post(nothing));
            CHECK(child.try_post(nothing));
            CHECK_FALSE(child.try_post(never));
        }})
        .get();
}

TEST_CASE("an ancestor's max_pending and per_key_pending bind its descendants") {
    lineage tree{{.concurrency = 1, .max_pending = 3, .per_key_pending = 2}};
    blocker full{tree.root};
    CHECK(tree.leaf.with({.key = "a"}).try_post(nothing));
    CHECK(tree.middle.with({.key = "a"}).try_post(nothing));
    CHECK_FALSE(tree.leaf.with({.key = "a"}).try_post(never));
    CHECK_FALSE(tree.root.with({.key = "a"}).try_post(never));
    CHECK(tree.leaf.with({.key = "b"}).try_post(nothing));
    CHECK_FALSE(tree.leaf.try_post(never));

    auto producer = elsewhere([&] { tree.leaf.with({.key = "a"}).post(nothing); });
    CHECK(stays_unready(producer));
    full.release();
    CHECK(outcome(producer) == "ok");
}

TEST_CASE("a stalled child that fills its parent's queue blocks no sibling that can start") {
    const gate root{{.concurrency = 4, .max_pending = 2}};
    const gate stalled{{.concurrency = 1, .parent = &root}};
    const gate other{{.parent = &root}};
    const blocker stuck{stalled};
    for (int i = 0; i < 2; ++i) stalled.post(nothing);
    CHECK_FALSE(stalled.try_post(never));
    CHECK(other.try_post(nothing));
    for (int i = 0; i < 200; ++i) other.post(nothing);
    other.wait_idle();
}

TEST_CASE("an ancestor's per_key and per_key_rate span its descendants") {
    lineage tree{{.per_key = 1, .per_key_rate = {.starts = 2, .per = 1h}}};
    const gate aside{{.parent = &tree.root}};
    taskgate::permit held = tree.leaf.with({.key = "a"}).acquire();
    CHECK_FALSE(aside.with({.key = "a"}).try_acquire());
    CHECK_FALSE(tree.root.with({.key = "a"}).try_acquire());
    auto next = aside.with({.key = "a"}).spawn(nothing);
    held.release();
    CHECK(outcome(next) == "ok");
    tree.root.wait_idle();
    CHECK_FALSE(tree.middle.with({.key = "a"}).try_acquire());
    CHECK(tree.middle.with({.key = "b"}).try_acquire());
}

TEST_CASE("an ancestor's rate remembers the starts and costs of children that are gone") {
    const gate day{{.per_key_rate = {.starts = 2, .per = 1h}, .rate = {.per = 1h, .cost = 10}}};
    for (int i = 0; i < 2; ++i) {
        const gate minute{{.rate = {.starts = 1, .per = 1h}, .parent = &day}};
        minute.with({.key = "a"}).post(job{[] { taskgate::this_task::set_cost(4); }});
    }
    CHECK_FALSE(day.with({.key = "a"}).try_acquire());
    CHECK_FALSE(day.with({.cost = 3}).try_acquire());
    CHECK(day.with({.cost = 2}).try_acquire());
}

TEST_CASE("a throttle reaches down a tree, and neither up nor sideways") {
    lineage tree{{}};
    const gate aside{{.parent = &tree.root}};
    tree.root.throttle(1h, "a");
    CHECK_FALSE(tree.leaf.with({.key = "a"}).try_acquire());
    CHECK(tree.leaf.with({.key = "b"}).try_acquire());

    CHECK(outcome(tree.middle.spawn(job{[] { throw taskgate::throttled{1h, "429"}; }})) == "429");
    CHECK_FALSE(tree.leaf.try_acquire());
    CHECK(aside.try_acquire());
    CHECK(tree.root.try_acquire());
}

TEST_CASE("raising an ancestor's limit starts its descendants' tasks") {
    lineage tree{{.concurrency = 1, .capacity = 1, .per_key = 1}};
    latch together{3};
    for (int i = 0; i < 3; ++i) tree.leaf.with({.key = "a"}).post(together.meeting());
    tree.root.set_concurrency(3);
    tree.root.set_capacity(3);
    CHECK_FALSE(tree.leaf.wait_idle_for(5ms));
    tree.root.set_per_key(3);
    tree.leaf.wait_idle();
}

TEST_CASE("the gates of a tree may be destroyed in any order") {
    std::array<std::size_t, 3> order{0, 1, 2};
    do {
        std::array<std::optional<gate>, 3> gates;
        const gate* above = nullptr;
        for (auto& each : gates) {
            above = &each.emplace(taskgate::gate_options{.concurrency = above != nullptr ? 4 : 1,
                                                         .per_key_rate = {.starts = 1000},
                                                         .parent = above});
        }
        gauge running;
        std::vector<taskgate::future<void>> all;
        for (const std::size_t next : order) {
            for (const auto& each : gates) {
                for (int key = 0; each && key < 20; ++key) {
                    all.push_back(each.value().with({.key = key}).spawn(running.visitor()));
                }
            }
            gates.at(next).reset();
        }
        for (auto& each : all) CHECK((is_ready(each) && outcome(each) == "ok"));
        CHECK(running.peak() == 1);
    } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("a parent that is gone still binds its children, but is no longer paused") {
    std::optional<gate> parent{
        std::in_place, taskgate::gate_options{.concurrency = 1, .rate = {.starts = 2, .per = 1h}}};
    const gate child{{.parent = &*parent}};
    parent->pause();
    parent.reset();

    blocker only{child};
    CHECK_FALSE(child.try_acquire());
    only.release();
    CHECK(outcome(child.spawn(nothing)) == "ok");
    child.wait_idle();
    CHECK_FALSE(child.try_acquire());
}

TEST_CASE("a child's task may destroy its gate and the parent") {
    auto parent = std::make_unique<gate>(1);
    auto child = std::make_unique<gate>(taskgate::gate_options{.parent = parent.get()});
    latch submitted;
    auto destroyer = child->spawn(job{[&] {
        submitted.wait();
        parent.reset();
        child.reset();
    }});
    auto later = child->spawn(nothing);
    submitted.count_down();
    CHECK(outcome(destroyer) == "ok");
    CHECK(outcome(later) == "ok");
}

TEST_CASE("a child runs on its root's own threads, even once the root is gone") {
    std::set<std::thread::id> threads;
    std::atomic<int> exits{0};
    const job note_thread = [&] { threads.insert(std::this_thread::get_id()); };
    {
        auto root = std::make_unique<gate>(taskgate::gate_options{
            .concurrency = 1, .threads = taskgate::thread_options{.on_exit = counting(exits)}});
        const gate child{{.parent = root.get()}};
        root->post(note_thread);
        child.post(note_thread);
        root.reset();
        child.post(note_thread);
    }
    CHECK(threads.size() == 1);
    CHECK(exits.load() == 1);
}

TEST_CASE("a child reports a failure to its own on_error") {
    journal of_root;
    journal of_child;
    const gate root{{.on_error = of_root.on_error()}};
    gate{{.parent = &root, .on_error = of_child.on_error()}}.post(failing("boom"));
    CHECK(of_child.text() == "boom");
    CHECK(of_root.text().empty());
    CHECK(root.stats().failed == 1);
}
