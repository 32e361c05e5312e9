#pragma once

// Random trees of tasks that wait for their children, over several gates, and a small model that
// says whether they could deadlock. The behaviour tests and the schedules both play them, so they
// use no lock, and their atomics order nothing.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <optional>
#include <set>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include <taskgate/gate.hpp>
#include <taskgate/group.hpp>

namespace wait_tree {

/// Returns a number below its argument.
using chooser = std::function<unsigned(unsigned)>;
using checker = void (*)(bool holds, const char* promise);

struct shape {
    unsigned gates;
    unsigned roots;
    unsigned depth;
    unsigned children;
    bool uses_std_future;
    bool uses_own_threads = true;
};

enum class verb : std::uint8_t { spawn, group, for_each, stream, submit };

inline constexpr int no_key = -1;
inline constexpr unsigned capacity = 4;

struct node {
    [[nodiscard]] bool descends_from(const node& other) const {
        return parent != nullptr && (parent == &other || parent->descends_from(other));
    }

    const node* parent = nullptr;
    std::size_t gate = 0;
    int key = no_key;
    unsigned weight = 1;
    /// Its parent takes a permit and gives it back, rather than wait for a task.
    bool is_permit = false;
    /// How it waits for its children. With any but a future, they share a gate.
    verb waits_by = verb::spawn;
    std::vector<node*> children;
    std::atomic<int> runs{0};
    std::atomic<bool> is_in_progress{false};
};

/// The model. A task *takes* its gate's slots and its key, unless an ancestor has them, and then it
/// takes the nearest one's loan of it instead. Run one at a time, trees finish, unless a task asks
/// for a permit of its own gate. Side by side they can deadlock only if they take things in an
/// order that has a cycle. Weight is never the cause, since the heavy task may run alone.
class lock_order {
public:
    void add(const node& task, std::set<std::tuple<const void*, std::size_t, int>> held = {}) {
        std::vector<resource> taken{{lender(task, false), task.gate, no_key}};
        if (task.key != no_key) {
            const node* from = lender(task, true);
            taken.emplace_back(from, task.gate, task.key);
        }
        for (const resource& next : taken) {
            for (const resource& before : held) edges_.emplace(before, next);
        }
        held.insert(taken.begin(), taken.end());
        for (const node* child : task.children) add(*child, held);
    }

    [[nodiscard]] bool has_cycle() const {
        // What is left once all edges from a resource that nothing leads to have gone.
        auto left = edges_;
        const auto has_no_way_in = [&](const auto& edge) {
            return std::ranges::none_of(left,
                                        [&](const auto& in) { return in.second == edge.first; });
        };
        for (auto found = left.begin();
             (found = std::ranges::find_if(left, has_no_way_in)) != left.end();) {
            left.erase(found);
        }
        return !left.empty();
    }

private:
    /// A lender or null, a gate, and a key or none.
    using resource = std::tuple<const void*, std::size_t, int>;

    static const node* lender(const node& task, bool of_key) {
        const node* each = task.is_permit ? nullptr : task.parent;
        while (each != nullptr && (each->gate != task.gate || (of_key && each->key != task.key))) {
            each = each->parent;
        }
        return each;
    }

    std::set<std::pair<resource, resource>> edges_;
};

class forest {
public:
    forest(const shape& of, chooser pick, checker expect)
        : shape_{of}, pick_{std::move(pick)}, expect_{expect} {
        for (unsigned i = 0; i < of.gates; ++i)
            sites_.emplace_back(1 + pick_(3), of.uses_own_threads && pick_(3) == 0);
        for (unsigned count = 1 + pick_(of.roots); count > 0; --count) {
            roots_.push_back(&grow(nullptr, pick_(of.gates), of.depth));
        }
        lock_order model;
        for (const node* root : roots_) model.add(*root);
        may_deadlock_ = model.has_cycle();
    }

    [[nodiscard]] bool may_deadlock() const { return may_deadlock_; }

    /// Returns whether there was a deadlock.
    bool play() {
        std::vector<taskgate::future<void>> started;
        started.reserve(roots_.size());
        for (node* root : roots_) started.push_back(view_for(*root).spawn(body(*root)));
        for (taskgate::future<void>& each : started) each.get();
        for (site& each : sites_) each.gate.wait_idle();

        const bool has_deadlocked = deadlocks_.load(relaxed) > 0;
        expect_(may_deadlock_ || !has_deadlocked,
                "there is a deadlock only where there is a cycle");
        for (const node& each : nodes_) {
            const int runs = each.runs.load(relaxed);
            expect_(runs == 1 || (runs == 0 && has_deadlocked), "each task runs once");
        }
        return has_deadlocked;
    }

private:
    static constexpr auto relaxed = std::memory_order_relaxed;

    struct site {
        site(unsigned its_slots, bool has_own_threads)
            : slots{its_slots},
              gate{{.concurrency = slots,
                    .capacity = capacity,
                    .per_key = 1,
                    .threads = has_own_threads ? std::optional{taskgate::thread_options{}}
                                               : std::nullopt}} {}

        const unsigned slots;
        std::atomic<unsigned> working{0};
        std::atomic<unsigned> weight{0};
        taskgate::gate gate;
    };

    node& grow(const node* parent, std::size_t gate, unsigned depth) {
        node& made = nodes_.emplace_back();
        made.parent = parent;
        made.gate = gate;
        made.key = pick_(2) == 0 ? no_key : static_cast<int>(pick_(2));
        made.weight = pick_(2) == 0 ? 1 : 1 + pick_(capacity + 1);
        made.is_permit = parent != nullptr && parent->waits_by == verb::spawn && pick_(8) == 0;
        if (made.is_permit) made.weight = 0;
        made.waits_by = static_cast<verb>(pick_(shape_.uses_std_future ? 5 : 4));
        const bool by_future = made.waits_by == verb::spawn || made.waits_by == verb::submit;
        const std::size_t common_gate = pick_(shape_.gates);
        for (unsigned count = depth == 0 || made.is_permit ? 0 : pick_(shape_.children + 1);
             count > 0; --count) {
            made.children.push_back(
                &grow(&made, by_future ? pick_(shape_.gates) : common_gate, depth - 1));
        }
        if (!made.children.empty() && !has_heavy_waiters_) made.weight = 1;
        return made;
    }

    static taskgate::task_key key_of(const node& task) {
        return task.key != no_key ? taskgate::task_key{task.key} : taskgate::task_key{};
    }
    static taskgate::task_options options_of(const node& task) {
        return {.weight = task.weight, .key = key_of(task)};
    }
    [[nodiscard]] taskgate::gate_view view_for(const node& task) const {
        return sites_[task.gate].gate.with(options_of(task));
    }
    std::function<void()> body(node& task) {
        return [this, &task] { run(task); };
    }

    /// The part of a task in which it does not wait, and so uses what it holds.
    void work(const node& task) {
        site& at = sites_[task.gate];
        const unsigned working = at.working.fetch_add(1, relaxed) + 1;
        const unsigned before = at.weight.fetch_add(task.weight, relaxed);
        expect_(working <= at.slots, "no more tasks run than the limit");
        // Others go on beside a task that was to run alone if it waits, or a deadlock frees them.
        expect_(before == 0 || task.weight == 0 || before + task.weight <= capacity ||
                    has_heavy_waiters_ || may_deadlock_,
                "no more weight runs than the capacity, unless it is alone");
        std::this_thread::yield();
        at.weight.fetch_sub(task.weight, relaxed);
        at.working.fetch_sub(1, relaxed);
    }

    void run(node& task) {
        task.runs.fetch_add(1, relaxed);
        for (const node& other : nodes_) {
            const bool shares_key =
                task.key != no_key && other.key == task.key && other.gate == task.gate;
            expect_(!shares_key || !other.is_in_progress.load(relaxed) || task.descends_from(other),
                    "a key is only lent to work that its holder waits for");
        }
        task.is_in_progress.store(true, relaxed);
        work(task);
        if (!task.children.empty()) despite_deadlock([&] { wait_for_children(task); });
        work(task);
        task.is_in_progress.store(false, relaxed);
    }

    void despite_deadlock(const std::function<void()>& wait) {
        try {
            wait();
        } catch (const taskgate::deadlock&) {
            deadlocks_.fetch_add(1, relaxed);
        }
    }

    void wait_for_children(const node& task) {
        const taskgate::gate& common = sites_[task.children.front()->gate].gate;
        const taskgate::item_options<node*> per_item{
            .key_of = [](node* const& child) { return key_of(*child); },
            .weight_of = [](node* const& child) { return child->weight; }};
        const auto run_item = [this](node* child) { return run(*child), true; };

        if (task.waits_by == verb::for_each)
            return common.for_each(task.children, run_item, per_item);
        if (task.waits_by == verb::stream) {
            const bool is_ordered = task.children.size() % 2 == 0;
            for (const bool ran :
                 common.stream(task.children, run_item, {.ordered = is_ordered}, per_item)) {
                expect_(ran, "a result arrives");
            }
        } else if (task.waits_by == verb::group) {
            taskgate::group members{common};
            for (node* child : task.children) members.with(options_of(*child)).post(body(*child));
            members.wait();
        } else {
            // One at a time, since a task lends only to the future that it waits for.
            for (node* child : task.children)
                despite_deadlock([&] { wait_for(*child, task.waits_by); });
        }
    }

    void wait_for(node& child, verb how) {
        if (child.is_permit) {
            const taskgate::permit held = view_for(child).acquire();
            run(child);
        } else if (how == verb::submit) {
            view_for(child).submit(body(child)).get();
        } else {
            view_for(child).spawn(body(child)).get();
        }
    }

    const shape shape_;
    const chooser pick_;
    const checker expect_;
    const bool has_heavy_waiters_ = pick_(2) == 0;
    std::deque<node> nodes_;
    std::vector<node*> roots_;
    bool may_deadlock_ = false;
    std::atomic<int> deadlocks_{0};
    std::deque<site> sites_;  // last, so that its tasks end first
};

}  // namespace wait_tree
