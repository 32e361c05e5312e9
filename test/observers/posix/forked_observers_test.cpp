// Observers in the child of a fork.

#include <unistd.h>

#include <optional>

#include "../../stress/child_status.hpp"
#include "../channel.hpp"
#include "../scraped.hpp"

#ifndef TASKGATE_TEST_SANITIZED  // their runtimes do not survive a fork with threads
namespace gauges_test {

using support::blocker, support::nothing;
using taskgate::gate;

TEST_SUITE("fork" * doctest::skip(support::is_emulated)) {
    TEST_CASE_FIXTURE(scraped, "a forked child can scrape, without the gate that was busy") {
        const gate busy{{.concurrency = 1, .name = "busy", .observer = metrics}};
        const blocker running{busy};
        const pid_t child = fork();
        if (child == 0) {
            const gate own{{.concurrency = 2, .observer = metrics}};
            const bool is_right =
                gauge("concurrency_limit", "busy") == 0 && gauge("concurrency_limit") == 2;
            _exit(is_right ? stress::completed : EXIT_FAILURE);
        }
        CHECK(stress::status_of(child) == stress::completed);
    }

    TEST_CASE("a forked child can use and destroy a gate with a progress bar") {
        const channel lines;
        std::optional<gate> idle{taskgate::gate_options{
            .observer = std::make_shared<taskgate::progress_bar>(taskgate::progress_options{
                .out = lines.in(), .interval = std::chrono::milliseconds{20}})}};
        idle->post(nothing);
        idle->wait_idle();
        static_cast<void>(lines.read_through("\n"));  // by now the bar's thread runs
        const pid_t child = fork();
        if (child == 0) {
            alarm(20);
            idle->spawn(nothing).get();
            idle.reset();
            _exit(stress::completed);
        }
        CHECK(stress::status_of(child) == stress::completed);
    }

    TEST_CASE_FIXTURE(scraped, "a fork amid tasks and scrapes leaves no observer locked") {
        const auto trace = std::make_shared<taskgate::trace>();
        const auto both = taskgate::combine({metrics, trace});
        std::optional<gate> idle{taskgate::gate_options{.name = "idle", .observer = both}};
        const std::jthread scraper{[&](const std::stop_token& stop) {
            while (!stop.stop_requested()) static_cast<void>(metrics->prometheus());
        }};
        const std::jthread producer{[&](const std::stop_token& stop) {
            for (; !stop.stop_requested(); trace->clear()) {
                gate{{.concurrency = 2, .observer = both}}.for_each(support::numbers(100),
                                                                    support::twice);
            }
        }};
        for (int i = 0; i < 100; ++i) {
            const pid_t child = fork();
            if (child == 0) {
                alarm(20);
                idle.reset();
                gate{{.name = "own", .observer = both}}.post(nothing);
                trace->clear();
                _exit(gauge("tasks_submitted_total", "own") == 1 ? stress::completed
                                                                 : EXIT_FAILURE);
            }
            REQUIRE(stress::status_of(child) == stress::completed);
        }
    }
}

}  // namespace gauges_test
#endif
