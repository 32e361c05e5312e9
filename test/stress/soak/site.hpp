#pragma once

// A gate of random shape, with books of its own to hold against what the gate does.
//
// Every atomic here is relaxed. Stronger ones would order the tasks themselves, and so hide from
// ThreadSanitizer an ordering that the gate failed to provide.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <taskgate/gate.hpp>
#include <taskgate/observer.hpp>

#include "../process.hpp"
#include "distant_limit.hpp"

namespace stress {

using std::chrono::microseconds;

inline constexpr int key_count = 4;
inline constexpr int no_key = -1;
inline constexpr int heaviest = 4;
inline constexpr int most_threads = 64;

/// A seeded generator that is cheap enough for each task to have one.
class dice {
public:
    explicit dice(std::uint64_t seed) : state_{seed} {}

    std::uint64_t next() {  // SplitMix64
        std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
        bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
        return bits ^ (bits >> 31);
    }
    /// Both ends included.
    int between(int low, int high) {
        return low + static_cast<int>(next() % static_cast<std::uint64_t>(high - low + 1));
    }
    bool one_in(int chances) { return between(1, chances) == 1; }
    microseconds moment() { return microseconds{between(0, 1 << between(0, 8))}; }

private:
    std::uint64_t state_;
};

class tally {
public:
    tally() = default;
    /// What it counts goes to `total` too, unless that is null.
    explicit tally(tally* total) : total_{total} {}

    /// Returns the new count.
    long add(long amount = 1) {
        if (total_ != nullptr) total_->add(amount);
        return count_.fetch_add(amount, std::memory_order_relaxed) + amount;
    }
    operator long() const { return count_.load(std::memory_order_relaxed); }

private:
    tally* total_ = nullptr;
    std::atomic<long> count_{0};
};

template <class Reached>
void poll_until(Reached reached) {
    while (!reached()) std::this_thread::sleep_for(microseconds{10});
}

/// Here 0 stands for no limit.
struct shape {
    int concurrency = 0;
    int max_pending = 0;
    int capacity = 0;
    int per_key = 0;
    int per_key_pending = 0;
    int starts_per_key_and_period = 0;
    int starts_per_period = 0;
    int cost_per_period = 0;
    int max_threads = 0;
    taskgate::detail::arena_ref arena{};
    bool is_fair = false;
    bool is_adaptive = false;
    bool is_observed = false;
    bool is_resized = false;
    /// It may be cleared or closed, so no task of it is sure to run.
    bool is_stormy = false;
    bool is_shared = false;
};

/// What a task or a permit holds apart from its slot.
struct claim {
    int weight = 1;
    int key = no_key;
    int cost = 1;
};

class site {
public:
    /// The `parent` site must outlive this one, though its gate need not.
    explicit site(const shape& limits, site* parent = nullptr)
        : form{parent != nullptr ? below(parent->form, limits) : limits},
          parent_{parent},
          ceiling_{limits.concurrency},
          returned_within_{parent != nullptr ? &parent->returned_within_ : nullptr} {
        free_slots_.add(form.concurrency);
        taskgate::gate_options options{
            .concurrency = or_unlimited(form.concurrency),
            .max_pending = or_unlimited(form.max_pending),
            .capacity = or_unlimited(form.capacity),
            .per_key = or_unlimited(form.per_key),
            .per_key_pending = or_unlimited(form.per_key_pending),
            .per_key_rate = key_rate(),
            .rate = rate(),
            .fair = form.is_fair,
            .ageing = microseconds{form.is_observed ? 100 : 100'000},
            .adaptive = form.is_adaptive,
            .parent = parent != nullptr ? &parent->gate() : nullptr,
            .arena = form.arena,
            .on_error = [this](const std::exception_ptr& /*error*/) { reports_.add(); },
            .observer = form.is_observed ? observer_ : nullptr};
        if (form.max_threads != 0) options.max_threads = form.max_threads;
        if (form.is_shared && parent == nullptr) options.shared = std::make_shared<distant_limit>();
        gate_ = new taskgate::gate{std::move(options)};
    }
    site(const site&) = delete;
    site& operator=(const site&) = delete;
    ~site() {
        if (has_gate_) destroy_gate();
        check_books();
    }

    /// Tasks may go on using it while `destroy_gate` waits for them.
    [[nodiscard]] taskgate::gate& gate() const { return *gate_; }
    void destroy_gate() {
        has_gate_ = false;
        delete gate_;
    }

    /// How many ancestors it has.
    [[nodiscard]] int depth() const { return parent_ != nullptr ? parent_->depth() + 1 : 0; }
    /// Has this gate, or an ancestor, such a limit?
    [[nodiscard]] bool is_under(int shape::* limit) const {
        return form.*limit != 0 || (parent_ != nullptr && parent_->is_under(limit));
    }

    void count_start(claim held) {
        if (parent_ != nullptr) parent_->count_start(held);
        starts_.add();
        cost_.add(held.cost);
        if (held.key != no_key) lane_of(held).starts.add();
    }

    void enter(claim held) {
        if (parent_ != nullptr) parent_->enter(held);
        if (form.concurrency != 0) insist(free_slots_.add(-1) >= 0, "never more than concurrency");
        if (form.capacity != 0) {
            insist(weight_.add(held.weight) <= form.capacity, "never more weight than capacity");
        }
        if (form.per_key != 0 && held.key != no_key) {
            insist(lane_of(held).running.add() <= form.per_key, "never more than per_key");
        }
        touch_what_is_exclusive(held);
    }

    void leave(claim held) {
        touch_what_is_exclusive(held);
        if (form.per_key != 0 && held.key != no_key) lane_of(held).running.add(-1);
        if (form.capacity != 0) weight_.add(-held.weight);
        if (form.concurrency != 0) free_slots_.add();
        if (parent_ != nullptr) parent_->leave(held);
    }

    /// Call it inside the task. Each `thread` posts rising numbers.
    void check_order(int thread, long number) {
        if (!is_serial()) return;
        long& last = last_numbers_.at(static_cast<std::size_t>(thread));
        insist(std::exchange(last, number) < number, "tasks start in order");
    }

    /// Moves each limit to somewhere between 1 and its first value.
    void resize(dice& roll) {
        const std::unique_lock alone{resizing_, std::try_to_lock};
        if (!alone || !form.is_resized) return;
        if (form.concurrency != 0) set_concurrency(roll.between(1, form.concurrency));
        if (form.capacity != 0) gate().set_capacity(roll.between(1, form.capacity));
        if (form.per_key != 0) gate().set_per_key(roll.between(1, form.per_key));
        if (form.per_key_pending != 0) {
            gate().set_per_key_pending(roll.between(1, form.per_key_pending));
        }
        gate().set_per_key_rate(key_rate());
        gate().set_rate(rate());
    }

    /// Nobody else may use the gate meanwhile.
    void audit() {
        gate().wait_idle();
        const taskgate::gate_stats stats = gate().stats();
        insist(stats.active == 0 && stats.pending == 0, "an idle gate holds nothing");
        insist(stats.submitted == stats.succeeded + stats.failed + stats.cancelled + stats.expired,
               "each task has exactly one outcome");
        insist(static_cast<long>(stats.succeeded) == returned_within_,
               "a task that returns has succeeded");
        check_books();
    }

    /// Ends only if the gate still has all its slots, and finds a thread for each. Nobody else may
    /// use the gate meanwhile.
    void fill_every_slot() {
        if (form.arena) return;  // its tasks must not wait for each other
        if (form.is_adaptive || parent_ != nullptr) return;  // its limit is not the site's to set
        if (form.concurrency != 0) set_concurrency(form.concurrency);
        gate().set_capacity(or_unlimited(form.capacity));
        int slots = most_threads;
        for (const int limit : {form.concurrency, form.capacity, form.max_threads}) {
            if (limit != 0) slots = std::min(slots, limit);
        }
        tally arrived;
        std::vector<taskgate::future<void>> all(static_cast<std::size_t>(slots));
        for (taskgate::future<void>& each : all) {
            each = gate().spawn([&] {
                count_start({});
                arrived.add();
                poll_until([&] { return arrived == slots; });
                returned.add();
            });
        }
        for (taskgate::future<void>& each : all) each.get();
    }

    const shape form;
    tally returned{&returned_within_};
    /// Callables that have not been destroyed.
    tally alive;
    /// Plain tasks that were accepted and have not run.
    tally owed;
    /// The fewest and the most failures that `on_error` should have heard of.
    tally fewest_reports;
    tally most_reports;

private:
    static constexpr microseconds period{200};

    struct counting_observer final : taskgate::observer {
        void on_queued(const taskgate::task_event& /*task*/) override { open.add(); }
        void on_end(const taskgate::task_event& /*task*/, taskgate::outcome result) override {
            insist(open.add(-1) >= 0, "an observer hears of an end once, and after the queueing");
            if (result == taskgate::outcome::succeeded) succeeded.add();
        }
        tally open;
        tally succeeded;
    };

    struct lane {
        tally running;
        tally starts;
        long visits = 0;
    };

    static taskgate::bound or_unlimited(int limit) {
        return limit != 0 ? taskgate::bound{limit} : taskgate::unlimited;
    }
    [[nodiscard]] taskgate::rate_limit rate() const {
        return {or_unlimited(form.starts_per_period), period, or_unlimited(form.cost_per_period)};
    }
    [[nodiscard]] taskgate::rate_limit key_rate() const {
        return {or_unlimited(form.starts_per_key_and_period), period};
    }
    /// A child has its root's threads and shared limit, and shares its ancestors' storms.
    static shape below(const shape& parent, shape child) {
        child.max_threads = 0;
        child.arena = {};
        child.is_shared = parent.is_shared;
        child.is_stormy |= parent.is_stormy;
        return child;
    }
    [[nodiscard]] bool is_serial() const { return form.concurrency == 1; }
    lane& lane_of(claim held) { return lanes_.at(static_cast<std::size_t>(held.key)); }

    /// Plain writes, which are a data race unless the gate orders them.
    void touch_what_is_exclusive(claim held) {
        if (is_serial()) ++visits_;
        if (form.per_key == 1 && held.key != no_key) ++lane_of(held).visits;
    }

    /// The books follow a rise beforehand, and a fall once the surplus tasks have ended.
    void set_concurrency(int limit) {
        if (limit > ceiling_) free_slots_.add(limit - std::exchange(ceiling_, limit));
        gate().set_concurrency(limit);
        if (static_cast<int>(gate().stats().active) > limit) return;
        insist(free_slots_.add(limit - std::exchange(ceiling_, limit)) >= 0,
               "nothing starts beyond a lowered limit");
    }

    void check_books() const {
        insist(alive == 0, "every callable is destroyed once its gate is idle or gone");
        insist(owed == 0 || (form.is_stormy && owed > 0), "an accepted task runs exactly once");
        insist(fewest_reports <= reports_ && reports_ <= most_reports,
               "on_error hears once of each failure that no future carries");
        insist(!form.is_observed || (observer_->open == 0 && observer_->succeeded == returned),
               "an observer hears of every end");
        const long periods = (std::chrono::steady_clock::now() - made_at_) / period + 1;
        const auto is_within = [&](long spent, int rate) {
            return rate == 0 || spent <= periods * rate;
        };
        insist(is_within(starts_, form.starts_per_period), "never more starts than the rate");
        insist(is_within(cost_, form.cost_per_period), "never more cost than the rate");
        for (const lane& each : lanes_) {
            insist(is_within(each.starts, form.starts_per_key_and_period),
                   "never more starts than a key's rate");
        }
    }

    const std::chrono::steady_clock::time_point made_at_ = std::chrono::steady_clock::now();
    const std::shared_ptr<counting_observer> observer_ = std::make_shared<counting_observer>();
    site* const parent_;
    tally starts_;
    tally cost_;
    tally free_slots_;
    tally weight_;
    tally reports_;
    std::array<lane, key_count> lanes_{};
    long visits_ = 0;
    std::array<long, most_threads> last_numbers_{};
    std::mutex resizing_;
    int ceiling_;
    /// With its descendants', as the gate's stats count them.
    tally returned_within_;
    // Not a smart pointer, which may be null already while its object is being destroyed.
    taskgate::gate* gate_ = nullptr;
    bool has_gate_ = true;
};

}  // namespace stress
