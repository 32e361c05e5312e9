// The admission decision on its own: no threads, a fake clock, and a model to compare with.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <random>
#include <set>
#include <vector>

#include <doctest/doctest.h>

#include "admission_model.hpp"
#include "emulator.hpp"

using namespace admission_model;

namespace {

/// Does the same random things to the real decision and to the model.
class trial {
public:
    trial(unsigned seed, bool is_tree) : random_{seed} {
        gates_.emplace_back(nullptr, ageing, pick(3) == 0);
        real_ = std::make_unique<admission>(gates_.front());
        // The first three make a line, so every tree is three deep.
        for (std::size_t count = is_tree ? 3 + pick(3) : 1; gates_.size() < count;) {
            gate_node& parent = gates_.size() < 3 ? gates_.back() : any_gate();
            real_->attach(gates_.emplace_back(&parent, ageing, pick(3) == 0));
        }
        for (gate_node& gate : gates_) {
            if (pick(2) == 0) gate.own.rate = any_rate();
            if (pick(2) == 0) gate.per_key.rate = any_rate();
        }
    }
    trial(const trial&) = delete;
    trial& operator=(const trial&) = delete;
    ~trial() {
        std::for_each(gates_.rbegin(), gates_.rend(), [this](auto& gate) { real_->detach(gate); });
    }

    void step() {
        pass(1000 * (1 + nanoseconds(pick(8))));  // so that no two ranks are equal
        const std::uint64_t choice = pick(100);
        if (choice < 32) {
            add_new();
        } else if (choice < 62) {
            start_next();
        } else if (choice < 84) {
            finish_one(pick(5) == 0);
        } else if (choice < 88) {
            end_a_backoff();
        } else if (choice < 92) {
            cancel_one();
        } else {
            change_a_limit();
        }
        compare();
    }

    /// Every task starts in the end, and leaves nothing behind.
    void run_out() {
        for (gate_node& gate : gates_) gate.is_paused = false, real_->gate_changed(gate);
        while (!model_.waiting.empty() || !model_.running.empty() || !model_.in_backoff.empty()) {
            pass(period);
            end_a_backoff();
            pass(1000);
            const bool started = start_next();
            REQUIRE((started || !model_.running.empty() || !model_.in_backoff.empty()));
            finish_one(false);
        }
        pass(period);
        for (const gate_node& gate : gates_) CHECK(gate.keys.size() == 0);
        CHECK(real_->timed_keys() == 0);
        CHECK(std::ranges::count(tickets_, 1, &ticket::times_settled) == std::ssize(tickets_));
    }

private:
    std::uint64_t pick(std::uint64_t choices) { return random_() % choices; }
    gate_node& any_gate() { return gates_[pick(gates_.size())]; }
    std::uint64_t any_limit(std::uint64_t most) {
        return pick(4) == 0 ? bound::none : 1 + pick(most);
    }
    rate_values any_rate() { return {1 + pick(5), any_limit(12), period}; }

    ticket* take_any(std::vector<ticket*>& from) {
        if (from.empty()) return nullptr;
        ticket* taken = from[pick(from.size())];
        std::erase(from, taken);
        return taken;
    }

    void pass(nanoseconds span) { real_->advance(model_.time += span); }

    void compare() {
        const task* next = real_->next();
        REQUIRE(next == model_.next(gates_.front()));
        REQUIRE((real_->startable() > 0) == (next != nullptr));
        for (const gate_node& gate : gates_) {
            const auto is_inside = [&](const ticket* each) { return each->gate.is_within(gate); };
            REQUIRE(gate.running() == std::ranges::count_if(model_.running, is_inside));
            REQUIRE(gate.queued == std::ranges::count_if(model_.waiting, is_inside));
        }
    }

    void add_new() {
        const auto one_or = [&](std::uint64_t most) { return pick(2) == 0 ? 1 : pick(most); };
        const int priority = pick(2) == 0 ? 0 : int(pick(7)) - 3;
        const demand asked{one_or(14), one_or(14)};
        gate_node& gate = any_gate();
        add(tickets_.emplace_back(gate, priority, asked, int(pick(4)) - 1), false);
    }

    void add(ticket& work, bool keeps_place) {
        if (!keeps_place) work.stamp = work.arrived = model_.time;
        real_->add(work, keeps_place);
        model_.waiting.push_back(&work);
    }

    bool start_next() {
        compare();
        auto* work = static_cast<ticket*>(real_->next());
        if (work == nullptr) return false;
        real_->start(*work, real_->claim_of(*work), nullptr, model_.time);
        model_.start(*work);
        return true;
    }

    void finish_one(bool retries) {
        ticket* work = take_any(model_.running);
        if (work == nullptr) return;
        real_->release(real_->claim_of(*work), nullptr);
        if (!retries) return settle(*work);
        real_->count_backoff(real_->claim_of(*work), 1);
        model_.in_backoff.push_back(work);
    }

    void end_a_backoff() {
        ticket* work = take_any(model_.in_backoff);
        if (work == nullptr) return;
        add(*work, false);
        real_->count_backoff(real_->claim_of(*work), -1);
    }

    void cancel_one() {
        ticket* work = take_any(model_.waiting);
        if (work == nullptr) return;
        real_->remove(*work);
        settle(*work);
    }

    void settle(ticket& work) {
        if (work.extras != nullptr) real_->leave_key(*work.extras);
        ++work.times_settled;
    }

    void change_a_limit() {
        gate_node& gate = any_gate();
        const std::uint64_t choice = pick(7);
        if (choice == 0) gate.own.concurrency = any_limit(6);
        if (choice == 1) gate.own.capacity = any_limit(12);
        if (choice == 2) gate.per_key.concurrency = any_limit(3);
        if (choice == 3) gate.is_paused = pick(3) == 0;
        if (choice == 4 && gate.own.rate.is_limited()) gate.own.rate = any_rate();
        if (choice == 5 && gate.per_key.rate.is_limited()) gate.per_key.rate = any_rate();
        if (choice == 6 && !model_.running.empty()) {
            const ticket& thrower = *model_.running[pick(model_.running.size())];
            const nanoseconds until = model_.time + nanoseconds(pick(period)) + 1;
            real_->throttle(real_->claim_of(thrower), until);
            model_.throttles.push_back({&thrower.gate, thrower.key, until});
        }
        real_->keys_changed(gate);
    }

    std::mt19937_64 random_;
    std::deque<gate_node> gates_;
    std::deque<ticket> tickets_;
    std::unique_ptr<admission> real_;
    model model_;
};

void run_trials(bool is_tree) {
    for (unsigned seed = 1; seed <= support::tenth_if_emulated(100); ++seed) {
        CAPTURE(seed);
        trial random{seed, is_tree};
        for (int step = 0; step < 300; ++step) random.step();
        random.run_out();
    }
}

}  // namespace

TEST_CASE("admission starts just what a plain model of the rules would") { run_trials(false); }

TEST_CASE("so it does in trees of gates") { run_trials(true); }

TEST_CASE("a saturated rate fills every window and overfills none") {
    constexpr nanoseconds length = 1'000'000;
    for (const std::uint64_t limit : {1U, 7U, 1024U, 1025U, 20'000U}) {
        CAPTURE(limit);
        gate_node gate{nullptr, ageing, false};
        gate.own.rate = {.starts = limit, .period = length};
        admission real{gate};
        std::vector<nanoseconds> starts;
        // One start at most for each step, so that they spread over many slices.
        for (nanoseconds time = length - 400; time < 6 * length - 400; time += 25) {
            real.advance(time);
            if (gate.headroom({}) == 0) continue;
            ticket work{gate};
            real.add(work);
            real.start(work, {&gate}, nullptr, time);
            starts.push_back(time);
            REQUIRE(gate.own_log.size() <= 1025);
        }
        real.detach(gate);

        nanoseconds tightest = length;
        for (std::size_t i = limit; i < starts.size(); ++i) {
            tightest = std::min(tightest, starts[i] - starts[i - limit]);
        }
        CHECK(tightest == length);
        CHECK(starts.size() == 5 * limit);
    }
}

TEST_CASE("a corrected cost counts in the window of its start, or else from now") {
    gate_node gate{nullptr, ageing, false};
    gate.own.rate = {.cost = 10, .period = period};
    admission real{gate};
    ticket work{gate, 0, {.cost = 10}};
    real.add(work);
    claim held = real.claim_of(work);
    real.start(work, held, nullptr, 1000);
    CHECK(gate.obstacle_for({.cost = 6}, {}) == reason::rate);
    real.correct_cost(held, 4, 1000, 2000);
    CHECK(gate.obstacle_for({.cost = 6}, {}) == reason::none);
    CHECK(gate.obstacle_for({.cost = 7}, {}) == reason::rate);

    real.advance(1000 + period);
    real.correct_cost(held, 12, 1000, 1000 + period);
    CHECK(gate.cost_spent == 8);
    real.advance(1000 + 2 * period);
    CHECK(gate.cost_spent == 0);
}

TEST_CASE("a million distinct keys with a rate leave nothing behind once their windows pass") {
    gate_node gate{nullptr, ageing, false};
    gate.per_key = {.concurrency = 1, .rate = {.starts = 1, .period = period}};
    admission real{gate};
    const auto keys = static_cast<int>(support::tenth_if_emulated(1'000'000));
    for (int key = 0; key < keys; ++key) {
        real.advance(key);
        ticket work{gate, 0, {}, key};
        real.add(work);
        real.start(work, work.extras->claim, nullptr, key);
        real.release(work.extras->claim, nullptr);
        real.leave_key(*work.extras);
    }
    CHECK(gate.keys.size() == period);
    real.advance(keys + period);
    CHECK(gate.keys.size() == 0);
    CHECK(gate.key_log.size() == 0);
}

TEST_CASE("the largest weights, priorities and ageing do not wrap") {
    gate_node gate{nullptr, taskgate::duration::for_ever, false};
    gate.own.capacity = bound::none - 1;
    admission real{gate};
    const demand heavy{.weight = bound::none - 1};
    ticket low{gate, INT32_MIN, heavy};
    ticket second{gate, INT32_MAX - 1, heavy};
    ticket first{gate, INT32_MAX, heavy};
    for (ticket* each : {&low, &second, &first}) real.add(*each);

    for (ticket* each : {&first, &second, &low}) {
        REQUIRE(real.next() == each);
        real.start(*each, each->extras->claim, nullptr, 0);
        CHECK(real.next() == nullptr);
        real.release(each->extras->claim, nullptr);
    }
}

TEST_CASE("any limit but the count turns the fast path off") {
    const auto is_fast_with = [](const taskgate::detail::limit_values& limits) {
        gate_node gate{nullptr, ageing, false};
        gate.own = limits;
        return admission{gate}.counts_only_slots();
    };
    CHECK(is_fast_with({.concurrency = 4}));
    CHECK_FALSE(is_fast_with({.capacity = 4}));
    CHECK_FALSE(is_fast_with({.rate = {.starts = 4}}));
    CHECK_FALSE(is_fast_with({.rate = {.cost = 4}}));
}

TEST_CASE("backoff doubles with jitter, and stops at its cap") {
    using std::chrono::milliseconds;
    constexpr nanoseconds millisecond = taskgate::detail::millisecond;
    taskgate::detail::retry_plan plan;
    plan.options = {.backoff = milliseconds{100}, .max_backoff = milliseconds{1000}};

    const auto check_range = [&](std::uint64_t failed, nanoseconds least, nanoseconds most) {
        std::set<nanoseconds> delays;
        for (std::uint32_t seed = 1; seed <= 20; ++seed)
            delays.insert(plan.delay_after(failed, seed));
        CHECK(delays.size() == 20);
        CHECK(*delays.begin() >= least * millisecond);
        CHECK(*delays.rbegin() <= most * millisecond);
    };
    check_range(1, 100, 200);
    check_range(3, 400, 800);
    check_range(4, 500, 1000);
    check_range(bound::none, 500, 1000);
}
