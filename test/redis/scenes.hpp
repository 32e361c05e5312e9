#pragma once

// Scenes that are played in more than one kind of deployment.

#include <functional>

#include "fixture.hpp"
#include "relay.hpp"

struct scenes : fixture {
    /// Ends workers that churn at a limit of 1.
    void finish_and_check_turns(std::vector<local::process>& busy) const {
        finish(busy);
        CHECK(seen->tasks.peak == 1);
        CHECK(seen->tokens_out_of_order == 0);
    }

    /// `start_waiter(number)` starts a worker with the job "once".
    void check_waiters_keep_their_order(const std::function<local::process(int)>& start_waiter) {
        constexpr int count = 6;
        taskgate::gate limit = gate_on(open(1));
        taskgate::permit slot = limit.acquire();
        std::vector<local::process> waiters;
        for (int number = 0; number < count; ++number) {
            waiters.push_back(start_waiter(number));
            REQUIRE(comes_to(1, number + 1));
        }
        slot.release();
        finish(waiters);
        for (std::size_t number = 0; number < count; ++number) {
            CHECK(seen->place.at(number) == number);
        }
    }

    /// The server comes back with old data, while `count` workers churn.
    void restart_under_load(std::size_t count) {
        REQUIRE(all_advance(count, 40));
        ask({"SAVE"});
        REQUIRE(all_advance(count, 40));
        server.kill();
        server.start();
        REQUIRE(all_advance(count, 40));
    }

    /// `first` is the only client so far of `host`, which is the server at `url`.
    void check_restart_waits_out_a_holder(local::redis_server& host,
                                          std::shared_ptr<taskgate::shared_limit> first) {
        SUBCASE("when it comes back empty") {}
        SUBCASE("when it comes back with data from before the grant") { ::ask(host, {"SAVE"}); }
        first.reset();
        relay network{host};
        taskgate::gate holder = gate_on(join(network));
        const running_task task{holder};
        network.lose(relay::loss::everything);
        host.kill();
        host.start();

        // Only the clock can tell this client what tokens there were.
        taskgate::gate newcomer = gate_on(join());
        const running_task next{newcomer};
        CHECK(task.asked_to_stop());
        CHECK(next.token() > task.token());
    }

    /// By the server's clock, so that a slow machine cannot fail this.
    void check_leases_end_within_one_term() const {
        const auto leases = ask({"ZRANGE", key("leases"), "0", "-1", "WITHSCORES"});
        const long long now = (std::stoll(ask({"TIME"})->element[0]->str) + 1) * 1000;
        for (std::size_t score = 1; score < leases->elements; score += 2) {
            CHECK(std::stoll(leases->element[score]->str) <= now + lease.count());
        }
    }
};
