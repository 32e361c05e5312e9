// Nested, fair and per-key limits and a gate's own threads, beside what a user would write instead.

#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "peers.hpp"
#include "stacked_pool.hpp"

namespace bench {
namespace {

constexpr std::size_t batch_size = 20'000;
constexpr std::size_t child_limit = 4;

/// The verbs of the derived class's `next()`.
struct forwarding {
    auto submit(this auto& self, auto fn) { return self.next().submit(std::move(fn)); }
    auto spawn(this auto& self, auto fn) { return self.next().spawn(std::move(fn)); }
    void post(this auto& self, auto fn) { self.next().post(std::move(fn)); }
};

struct child_gate : forwarding {
    explicit child_gate(std::size_t limit)
        : parent{limit}, child{{.concurrency = child_limit, .parent = &parent}} {}
    const taskgate::gate& next() const { return child; }

    taskgate::gate parent;
    taskgate::gate child;
};

struct keyed_gate : forwarding {
    explicit keyed_gate(const taskgate::gate_options& options) : gate{options} {}
    taskgate::gate_view next() { return gate.with({.key = policies::key_of(started++)}); }

    taskgate::gate gate;
    std::size_t started = 0;
};

struct gate_with_threads : taskgate::gate {
    explicit gate_with_threads(std::size_t limit)
        : gate{{.concurrency = limit, .threads = taskgate::thread_options{}}} {}
};

/// A pool for the child, whose tasks take a semaphore for the parent.
class pool_under_semaphore {
public:
    explicit pool_under_semaphore(std::size_t limit) : parent_{limit} {}

    void post(auto fn) {
        pool_.post([this, fn = std::move(fn)]() mutable {
            parent_.acquire(0, 1);
            fn();
            parent_.release(0, 1);
        });
    }

private:
    semaphores parent_;
    locking_pool<false> pool_{child_limit};
};

/// A pool whose tasks wait for their key's window.
class pool_with_key_rates {
public:
    explicit pool_with_key_rates(std::size_t limit) : pool_{limit} {}

    void post(auto fn) {
        pool_.post([this, key = policies::key_of(posted_++), fn = std::move(fn)]() mutable {
            window_of(key).wait();
            fn();
        });
    }

private:
    rate_window& window_of(std::size_t key) {
        const std::lock_guard lock{mutex_};
        return windows_[key];
    }

    std::size_t posted_ = 0;
    std::mutex mutex_;
    std::unordered_map<std::size_t, rate_window> windows_;
    locking_pool<false> pool_;
};

/// A queue for each key. Each job of the pool takes a task of the key that runs the fewest.
class fair_pool {
public:
    explicit fair_pool(std::size_t limit) : pool_{limit} {}

    void post(job task) {
        const std::size_t key = policies::key_of(posted_++);
        {
            const std::lock_guard lock{mutex_};
            change(key, [&](tenant& own) { own.tasks.push_back(std::move(task)); });
        }
        pool_.post([this] { run_next(); });
    }

private:
    struct tenant {
        std::deque<job> tasks;
        std::size_t running = 0;
        std::size_t last_turn = 0;
    };

    void change(std::size_t key, auto how) {
        tenant& own = tenants_[key];
        waiting_.erase({own.running, own.last_turn, key});
        how(own);
        if (!own.tasks.empty()) waiting_.emplace(own.running, own.last_turn, key);
    }

    void run_next() {
        std::unique_lock lock{mutex_};
        const std::size_t key = std::get<2>(*waiting_.begin());
        job task = std::move(tenants_[key].tasks.front());
        change(key, [&](tenant& own) {
            own.tasks.pop_front();
            ++own.running;
            own.last_turn = ++turns_;
        });
        lock.unlock();
        task.run();
        lock.lock();
        change(key, [](tenant& own) { --own.running; });
    }

    std::size_t posted_ = 0;
    std::mutex mutex_;
    std::unordered_map<std::size_t, tenant> tenants_;
    std::set<std::tuple<std::size_t, std::size_t, std::size_t>> waiting_;
    std::size_t turns_ = 0;
    locking_pool<false> pool_;
};

template <class Gate, class Stack>
void compare_with_stack(const std::string& name, auto gate_options) {
    add_gate_verbs<Gate>(name, batches_of(gate_options, batch_size));
    const auto body = batches_of(policies::limit, batch_size);
    add_contender<verb::submit, Stack>("future/" + name + "/hand_made", body);
    add_contender<verb::post, Stack>("post/" + name + "/hand_made", body);
}

void add_make_use_destroy(const std::string& contender, bool has_parent) {
    add("future/make_use_destroy_child/" + contender, [=](State& state) {
        const taskgate::gate parent{policies::limit};
        measure_speed(state, 20, [&](std::size_t gates) {
            for (std::size_t i = 0; i < gates; ++i) {
                const taskgate::gate one{
                    {.concurrency = child_limit, .parent = has_parent ? &parent : nullptr}};
                require(one.submit(trivial{}, 1).get() == 1, "the task ran");
            }
        });
    });
}

}  // namespace

void add_cases() {
    using options = taskgate::gate_options;
    compare_with_stack<child_gate, pool_under_semaphore>("limit:parent", policies::limit);
    compare_with_stack<keyed_gate, fair_pool>(
        "limit:fair", options{.concurrency = policies::limit, .fair = true});
    compare_with_stack<keyed_gate, pool_with_key_rates>(
        "limit:key_rate",
        options{.concurrency = policies::limit,
                .per_key_rate = {.starts = policies::starts, .per = policies::per}});
    add_make_use_destroy("taskgate.submit", true);
    add_make_use_destroy("plain_gate", false);

    const auto batches = batches_of(policies::limit, batch_size);
    add_gate_verbs<gate_with_threads>("own_threads/trivial", batches);
    add_peers<verb::submit>("future/own_threads/trivial", batches);
    add_peers<verb::post>("post/own_threads/trivial", batches);
    add_gate_futures<gate_with_threads>("own_threads/make_use_destroy",
                                        make_use_destroy(policies::limit));
    add_peers<verb::submit>("future/own_threads/make_use_destroy",
                            make_use_destroy(policies::limit));
}

}  // namespace bench
