// The two halves of the protocol on their own: the client's under a made-up clock, and both
// together under a seeded schedule of lost and late messages.

#include <random>

#include <redis/account.hpp>
#include <redis/session.hpp>

#include "fixture.hpp"

using namespace redis::detail;
using steady = std::chrono::steady_clock;

namespace {

struct one_account {
    static constexpr std::uint64_t size = 4;
    steady::time_point now{1h};
    account slots{8s, 5ms};
    std::uint64_t block = 0;

    /// Claims, and is granted everything after `delay`.
    void exchange(steady::duration delay = 0s) {
        const claim request = slots.make_claim(size, now);
        now += delay;
        slots.settle({.slots = {request.sequence, request.wanted, ++block}, .look_again = 1h}, now);
    }

    account::token start() {
        slots.want(1);
        if (slots.in_hand() == 0) exchange();
        return slots.take(1, now).value();
    }

    /// Leaves one task running, in a gate that has earned the right to hand slots on.
    account::token start_backlog() {
        for (std::uint64_t i = 0; i < account::starts_before_turns; ++i) {
            slots.give_back(start(), now);
        }
        return start();
    }
};

}  // namespace

TEST_CASE_FIXTURE(one_account, "a lease counts from the sending of its claim") {
    const auto sent = now;
    slots.want(2);
    exchange(1s);
    const auto token = slots.take(1, now).value();
    CHECK(slots.claim_due(size) == sent + 2s);
    CHECK_FALSE(slots.drop_stale(sent + 4s - 1ns));
    CHECK(slots.drop_stale(sent + 4s));
    CHECK(slots.in_hand() == 0);
    CHECK(slots.collect_lost(sent + 6s - 1ns).empty());
    CHECK((slots.collect_lost(sent + 6s) == std::vector{token}));
    CHECK(slots.collect_lost(sent + 7s).empty());
}

TEST_CASE_FIXTURE(one_account, "a renewal that comes too late does not save the task") {
    start();
    exchange(6s);
    CHECK(slots.has_lost());
}

TEST_CASE_FIXTURE(one_account, "a slot is handed on only within its turn") {
    const auto token = start_backlog();
    std::size_t expected = 0;
    SUBCASE("within it") {
        now += 5ms - 1ns;
        expected = 1;
    }
    SUBCASE("at its end") { now += 5ms; }
    SUBCASE("after a broken connection") { slots.disconnect(); }
    slots.give_back(token, now);
    CHECK(slots.in_hand() == expected);
}

TEST_CASE_FIXTURE(one_account, "a turn ends with its block of tokens") {
    auto token = start_backlog();
    for (slots.give_back(token, now); !slots.drop_stale(now); slots.give_back(token, now)) {
        token = slots.take(1, now).value();
    }
    CHECK(token == (block + 1) * account::tokens_per_block - 1);
}

TEST_CASE_FIXTURE(one_account, "a notice counts once, and only for the latest claim") {
    slots.want(3);
    const claim request = slots.make_claim(size, now);
    slots.settle({.slots = {request.sequence, 0, 1}}, now);
    CHECK_FALSE(slots.accept({request.sequence - 1, 1, 2}, now));
    CHECK(slots.accept({request.sequence, 1, 3}, now));
    CHECK_FALSE(slots.accept({request.sequence, 1, 3}, now));
    CHECK(slots.in_hand() == 1);
    CHECK(slots.claim_due(size) >= now);
}

TEST_CASE_FIXTURE(one_account,
                  "of the gates that wait for a rate, only the first in line keeps an alarm") {
    slots = account{8s, 5ms, fleet_rate{{1, 0}, 1min}};
    slots.want(1);
    const auto sequence = slots.make_claim(size, now).sequence;
    slots.settle({.slots = {.sequence = sequence, .blocked = 1s}, .look_again = 1h}, now);
    CHECK(slots.claim_due(size) > now + 1s);
    slots.accept({.sequence = sequence, .alarm = 1s, .blocked = 1s}, now);
    CHECK(slots.claim_due(size) == now + 1s);
}

TEST_CASE_FIXTURE(one_account, "a lost reply repeats spending, but never a refund") {
    slots = account{8s, 5ms, fleet_rate{{10, 100}, 1min}};
    const auto answer = [&](const claim& request, amount granted) {
        slots.settle({.slots = {request.sequence, 1, 1, granted}, .server_time = 5000}, now);
    };
    slots.want(1, 60);
    answer(slots.make_claim(size, now), {1, 60});
    const auto token = slots.take(60, now).value_or(0);
    now += 2s;
    (void)slots.make_claim(size, now);
    slots.correct_cost(token, 60, 50, now);
    slots.disconnect();

    const claim repeated = slots.make_claim(size, now);
    REQUIRE(repeated.quota.spent.size() == 1);
    CHECK(repeated.quota.spent[0].age == 2s);
    CHECK(repeated.quota.spent[0].used.cost == 50);
    CHECK(repeated.quota.refunds.empty());
    answer(repeated, {});

    slots.correct_cost(token, 50, 20, now);
    const claim refunding = slots.make_claim(size, now);
    REQUIRE(refunding.quota.refunds.size() == 1);
    CHECK(refunding.quota.refunds[0].spent_at == 3000);
    CHECK(refunding.quota.refunds[0].cost == 30);
    slots.disconnect();
    CHECK(slots.make_claim(size, now).quota.refunds.empty());
}

namespace {

/// Members of one real limit, whose every step and mishap a seed decides.
class schedule {
public:
    schedule(const fixture& test, unsigned seed, std::optional<fleet_rate> rate = {})
        : record_{.server = locator{parse_url(test.server.url())},
                  .name = test.name,
                  .client_id = "7",
                  .lease = test.lease,
                  .size = static_cast<std::uint64_t>(test.size),
                  .rate = rate},
          random_{seed} {
        members_.assign(3, {account{1h, 1min, rate}});
    }

    void step() {
        const std::size_t number = pick(members_.size());
        member& chosen = members_[number];
        switch (pick(9)) {
            case 0:
                chosen.slots.want(pick(5), pick(10), pick(40));
                break;
            case 6:
                if (record_.rate) charge(chosen);
                break;
            case 1:
            case 2:
                start_task(chosen);
                break;
            case 3:
                end_task(chosen);
                break;
            case 4:
                hear_some_notices();
                break;
            case 5:
                if (!chosen.delayed.empty()) server_.update(number + 1, remove_any(chosen.delayed));
                break;
            default:
                exchange(number, pick(6));
        }
    }

    void close_all() {
        for (std::size_t number = 0; number < members_.size(); ++number) {
            members_[number].slots.close();
            exchange(number, 2);
        }
    }

    amount spent;

private:
    struct member {
        account slots;
        std::vector<std::pair<account::token, std::uint64_t>> running{};  // with their costs
        std::vector<claim> delayed{};
    };

    std::size_t pick(std::size_t choices) { return random_() % choices; }

    template <class T>
    T remove_any(std::vector<T>& items) {
        std::swap(items[pick(items.size())], items.back());
        T removed = items.back();
        items.pop_back();
        return removed;
    }

    void count(std::uint64_t cost) {
        spent = {spent.starts + 1, spent.cost + cost};
        if (!record_.rate) return;
        REQUIRE(spent.starts <= record_.rate->allowance.starts);
        REQUIRE(spent.cost <= record_.rate->allowance.cost);
    }

    void start_task(member& chosen) {
        chosen.slots.drop_stale(now_);
        const std::uint64_t cost = pick(10);
        const account::token token = chosen.slots.take(cost, now_).value_or(0);
        if (token == 0) return;
        chosen.running.emplace_back(token, cost);
        count(cost);
        REQUIRE(++running_ <= record_.size);
        if (record_.size == 1) REQUIRE(token > std::exchange(last_token_, token));
    }

    void charge(member& chosen) {
        const std::uint64_t cost = pick(10);
        if (chosen.slots.try_charge(cost, now_)) count(cost);
    }

    void end_task(member& chosen) {
        if (chosen.running.empty()) return;
        const auto [token, estimate] = remove_any(chosen.running);
        const std::uint64_t unused = pick(estimate / 2 + 1);
        chosen.slots.correct_cost(token, estimate, estimate - unused, now_);
        spent.cost -= unused;
        chosen.slots.give_back(token, now_);
        --running_;
    }

    void hear_some_notices() {
        for (const notice& heard : server_.wait(-1, 0ms)) notices_.push_back(heard);
        while (!notices_.empty() && pick(4) != 0) {
            const notice heard = remove_any(notices_);
            members_.at(heard.member - 1).slots.accept(heard.slots, now_);
        }
    }

    /// Mishap 0 delays the claim, and 1 loses its reply.
    void exchange(std::size_t number, std::size_t mishap) {
        member& sender = members_[number];
        const claim request = sender.slots.make_claim(record_.size, now_);
        if (mishap == 0) {
            sender.delayed.push_back(request);
        } else if (const verdict answer = server_.update(number + 1, request); mishap != 1) {
            REQUIRE_FALSE(answer.lapsed);
            sender.slots.settle(answer, now_);
            return;
        }
        sender.slots.disconnect();
    }

    limit_record record_;
    session server_{record_, 30s};
    std::mt19937 random_;
    const steady::time_point now_{1h};
    std::vector<member> members_;
    std::vector<notice> notices_;
    std::uint64_t running_ = 0;
    account::token last_token_ = 0;
};

}  // namespace

TEST_CASE_FIXTURE(fixture, "no order of lost and late messages breaks limit or tokens") {
    for (const int slots : {1, 2, 5}) {
        CAPTURE(slots);
        name = std::to_string(slots);
        const auto limit = open(slots);
        schedule events{*this, static_cast<unsigned>(slots)};
        for (int i = 0; i < 6000; ++i) events.step();
        events.close_all();
        CHECK(events.spent.starts > 50);
        CHECK(used() == 0);
        CHECK(queued() == 0);
        CHECK(ask({"EXISTS", key("leases")})->integer == 0);
    }
}

TEST_CASE_FIXTURE(fixture, "no order of lost and late messages overspends a window") {
    for (const amount allowance : {amount{60, 10'000}, amount{10'000, 200}}) {
        name = std::to_string(allowance.starts);
        const auto limit = open(3);
        schedule events{*this, 1, fleet_rate{allowance, 1h}};
        for (int i = 0; i < 3000; ++i) events.step();
        // Lost replies count twice, so not all of the allowance is used.
        CHECK(
            (events.spent.starts * 2 > allowance.starts || events.spent.cost * 2 > allowance.cost));
    }
}
