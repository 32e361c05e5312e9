// What the metrics read from the gates themselves, at each scrape.

#include <cmath>
#include <map>
#include <optional>

#include <taskgate/observers.hpp>

#include "../support.hpp"
#include "scraped.hpp"

namespace gauges_test {
namespace {

using namespace std::chrono_literals;
using support::blocker, support::nothing;
using taskgate::gate;

/// A gate whose snapshot lasts as long as the test wants.
struct slow_gate final : taskgate::observed_gate {
    [[nodiscard]] std::string_view name() const noexcept override { return "slow"; }
    [[nodiscard]] taskgate::gate_snapshot snapshot() const override {
        asked.count_down();
        may_answer.wait();
        return {.name = "slow", .concurrency = 7};
    }

    mutable support::latch asked;
    mutable support::latch may_answer;
};

}  // namespace

TEST_SUITE("metrics of live gates") {
    TEST_CASE_FIXTURE(scraped, "a gate has every series from its construction, through combine") {
        const auto both = taskgate::combine({std::make_shared<taskgate::trace>(), metrics});
        std::optional<gate> limit{taskgate::gate_options{.concurrency = 3, .observer = both}};
        for (const char* series : {"tasks_submitted_total", "retries_total", "tasks_active",
                                   "tasks_pending", "permits_held", "run_seconds_count"}) {
            CHECK(gauge(series) == 0);
        }
        CHECK(gauge("concurrency_limit") == 3);
        CHECK(pending().empty());

        limit->post(nothing);
        limit.reset();
        CHECK(gauge("concurrency_limit") == 0);
        CHECK(gauge("tasks_submitted_total") == 1);
    }

    TEST_CASE_FIXTURE(scraped, "the limit is the current one, and infinite if there is none") {
        gate limit{{.concurrency = 3, .observer = metrics}};
        limit.set_concurrency(5);
        CHECK(gauge("concurrency_limit") == 5);
        limit.set_concurrency(taskgate::unlimited);
        CHECK(std::isinf(gauge("concurrency_limit")));

        const gate tuned{{.concurrency = 999, .adaptive = true, .name = "a", .observer = metrics}};
        REQUIRE(tuned.concurrency() < 999);
        CHECK(gauge("concurrency_limit", "a") == static_cast<double>(tuned.concurrency()));
#ifdef PROMTOOL
        CHECK(promtool_accepts(metrics->prometheus()));
#endif
    }

    TEST_CASE_FIXTURE(scraped, "permits are counted apart from tasks, held or asked for") {
        gate limit{{.concurrency = 2, .observer = metrics}};
        const blocker running{limit};
        taskgate::permit held = limit.acquire();
        auto second = support::elsewhere([&] { limit.acquire().release(); });
        support::wait_until([&] { return limit.pending_count() == 1; });
        CHECK(gauge("permits_held") == 1);
        CHECK(gauge("tasks_active") == 1);
        CHECK(gauge("slots_used") == 2);
        CHECK(pending() == reasons{{"slot", 1}});

        held.release();
        second.get();
        CHECK(gauge("permits_held") == 0);
    }

    TEST_CASE_FIXTURE(scraped, "pending tasks are shown by what they wait for") {
        gate limit{{.concurrency = 4,
                    .per_key = 2,
                    .per_key_rate = {.starts = 3, .per = 1h},
                    .observer = metrics}};
        const blocker running{limit.with({.key = "busy"}), 2};
        limit.throttle(1h, "refused");
        for (int i = 0; i < 3; ++i) limit.with({.key = "spent"}).spawn(nothing).get();
        for (const char* key : {"busy", "refused", "refused", "spent", "spent", "spent"}) {
            limit.with({.key = key}).post(nothing);
        }
        CHECK(pending() == reasons{{"key", 1}, {"throttle", 2}, {"rate", 3}});
        limit.clear_queue();
        CHECK(pending().empty());
    }

    TEST_CASE_FIXTURE(scraped, "gates that share a name are added up, for as long as they live") {
        const gate first{{.concurrency = 1, .name = "db", .observer = metrics}};
        const taskgate::permit held = first.acquire();
        {
            const gate second{{.concurrency = 4, .name = "db", .observer = metrics}};
            const taskgate::permit also_held = second.acquire();
            CHECK(gauge("concurrency_limit", "db") == 5);
            CHECK(gauge("permits_held", "db") == 2);
        }
        CHECK(gauge("concurrency_limit", "db") == 1);
        CHECK(gauge("permits_held", "db") == 1);
    }

    TEST_CASE_FIXTURE(scraped,
                      "a child's work is counted once, though it uses its parent's slots") {
        for (const std::string child_name : {"file", "all"}) {
            gate all{{.concurrency = 2, .name = "all", .observer = metrics}};
            const gate file{{.parent = &all, .name = child_name, .observer = metrics}};
            auto retried = file.with({.retry = {.attempts = 2, .backoff = 1h}})
                               .spawn(support::failing("refused"));
            support::wait_until([&] { return file.snapshot().pending.retry == 1; });
            const taskgate::permit held = file.acquire();
            const blocker running{file};
            file.post(nothing);
            all.post(nothing);

            CHECK(gauge("permits_held", child_name) == 1);
            if (child_name == "all") {
                CHECK(pending("all") == reasons{{"slot", 1}, {"parent", 1}, {"retry", 1}});
            } else {
                CHECK(pending("all") == reasons{{"slot", 1}});
                CHECK(pending("file") == reasons{{"parent", 1}, {"retry", 1}});
                CHECK(gauge("permits_held", "all") == 0);
                CHECK(gauge("slots_used", "all") == 2);
            }
            retried.cancel();
        }
    }

    TEST_CASE_FIXTURE(scraped, "a task in a borrowed slot uses none, and a task may scrape") {
        const gate limit{{.concurrency = 1, .observer = metrics}};
        const auto used = [&] { return std::pair{gauge("tasks_active"), gauge("slots_used")}; };
        CHECK(limit.spawn([&] { return limit.spawn(used).get(); }).get() == std::pair{2.0, 1.0});
    }

    TEST_CASE_FIXTURE(scraped,
                      "a child's task may use its own gate's slot and borrow the parent's") {
        const gate all{{.concurrency = 1, .name = "all", .observer = metrics}};
        const gate file{{.concurrency = 1, .parent = &all, .observer = metrics}};
        const auto used = [&] {
            return std::pair{gauge("slots_used"), gauge("slots_used", "all")};
        };
        CHECK(all.spawn([&] { return file.spawn(used).get(); }).get() == std::pair{1.0, 1.0});
    }

    TEST_CASE_FIXTURE(scraped, "gates made for each request leave a bounded number of series") {
        const auto serve = [&](int first, int count) {
            for (int i = first; i < first + count; ++i) {
                const gate limit{{.name = std::to_string(i), .observer = metrics}};
            }
            return metrics->prometheus();
        };
        CHECK(serve(0, 300) == serve(300, 2000));
        const gate late{{.concurrency = 6, .name = "late", .observer = metrics}};
        CHECK(gauge("concurrency_limit", "(other)") == 6);
    }

    TEST_CASE_FIXTURE(scraped, "a gate's end waits for its own snapshot, and for no other's") {
        const slow_gate slow;
        metrics->on_open(slow);
        auto scrape = support::elsewhere([&] { CHECK(gauge("concurrency_limit", "slow") == 7); });
        slow.asked.wait();
        CHECK(gate{{.observer = metrics}}.spawn(support::twice, 2).get() == 4);
        auto closed = support::elsewhere([&] { metrics->on_close(slow); });
        CHECK(support::stays_unready(closed));
        slow.may_answer.count_down();
        scrape.get();
        closed.get();
        CHECK(gauge("concurrency_limit", "slow") == 0);
    }

    TEST_CASE_FIXTURE(scraped, "gates come and go during scrapes, in their parent's tasks too") {
        const gate all{{.concurrency = 2, .name = "all", .observer = metrics}};
        const auto serve = [&](const gate* parent) {
            gate{{.concurrency = 1, .parent = parent, .observer = metrics}}.post(nothing);
        };
        serve(nullptr);
        auto requests = support::elsewhere([&] {
            all.for_each(support::numbers(500), [&](int i) { serve(i % 2 == 0 ? &all : nullptr); });
        });
        while (!support::is_ready(requests)) CHECK(gauge("slots_used", "all") <= 2);
        requests.get();
        CHECK(gauge("concurrency_limit") == 0);
        CHECK(gauge("tasks_submitted_total") == 501);
    }
}

}  // namespace gauges_test
