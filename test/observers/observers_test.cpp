#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <latch>
#include <locale>
#include <map>
#include <random>
#include <sstream>
#include <system_error>
#include <thread>

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <taskgate/taskgate.hpp>

#include "../stats_text.hpp"
#include "channel.hpp"
#include "observers/progress_line.hpp"
#include "prometheus_text.hpp"
#include "scripted_task.hpp"

namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using nlohmann::json;
using taskgate::outcome;
using taskgate::task_event;

// NOLINTBEGIN(bugprone-throwing-static-initialization): options take a std::string
const std::string odd_name = "a\"b\\c\nd\x1b[2J\0\xff\xc2\x9b é"s;
const std::string odd_name_shown = R"(a"b\c\x0ad\x1b[2J\x00\xff\xc2\x9b é)";
// NOLINTEND(bugprone-throwing-static-initialization)

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

void fail() { throw std::runtime_error{"the task failed"}; }

/// Ten tasks: four succeed, three fail, of which one tries twice, two are cancelled, one expires.
void run_every_outcome(taskgate::gate& limit) {
    limit.pause();
    limit.post([] {});
    limit.spawn([] {}).cancel();
    limit.clear_queue();
    limit.with({.start_within = 1ms}).spawn([] {}).wait();
    limit.resume();
    limit.for_each(std::array{1, 2, 3}, [](int /*item*/) {});
    limit.with({.name = odd_name}).submit([] {}).wait();
    limit.submit(fail).wait();
    limit.spawn(fail).wait();
    limit.with({.retry = {.attempts = 2, .backoff = 1us}}).spawn(fail).wait();
    limit.acquire().release();
    limit.wait_idle();
}

json parsed(const taskgate::trace& trace) {
    std::ostringstream out;
    trace.write(out);
    return json::parse(out.str());
}

/// What `pointer` leads to, in each event of one phase.
json column(const json& trace, const char* phase, const char* pointer) {
    json values = json::array();
    for (const json& event : trace.at("traceEvents")) {
        if (event.at("ph") == phase) values.push_back(event.at(json::json_pointer{pointer}));
    }
    return values;
}

struct throwing_observer final : taskgate::observer {
    void on_queued(const task_event& /*task*/) override { fail(); }
    void on_start(const task_event& /*task*/) override { fail(); }
    void on_retry(const task_event& /*task*/) override { fail(); }
    void on_end(const task_event& /*task*/, outcome /*result*/) override { fail(); }
};

}  // namespace

TEST_SUITE("observing a gate") {
    TEST_CASE("stats count each task in one outcome, with or without an observer") {
        for (const auto& metrics : {std::make_shared<taskgate::metrics>(), {}}) {
            taskgate::gate limit{{.concurrency = 2, .observer = metrics}};
            run_every_outcome(limit);
            CHECK(support::describe(limit.stats()) ==
                  "10: 4 succeeded, 3 failed, 2 cancelled, 1 expired, 0 left");
        }
    }

    TEST_CASE("observers agree with stats while tasks race with clear_queue and with readers") {
        const auto metrics = std::make_shared<taskgate::metrics>();
        const auto trace = std::make_shared<taskgate::trace>();
        taskgate::gate limit{{.concurrency = 3, .observer = taskgate::combine({metrics, trace})}};
        const auto produce = [&] {
            for (int i = 0; i < 300; ++i) limit.spawn([i] { i % 7 == 0 ? fail() : void(); });
        };
        {
            const std::jthread first{produce};
            const std::jthread second{produce};
            for (int i = 0; i < 10; ++i) {
                limit.clear_queue();
                const std::string text = metrics->prometheus();
                CHECK(sample(text, R"(tasks_active{gate=""})") <= 3);
                CHECK(sample(text, R"(tasks_pending{gate=""})") <= 600);
            }
            for (const json& length : column(parsed(*trace), "C", "/args/length")) {
                REQUIRE(length >= 0);
            }
        }
        limit.wait_idle();

        const taskgate::gate_stats stats = limit.stats();
        CHECK(stats.submitted == 600);
        CHECK(stats.succeeded + stats.failed + stats.cancelled == 600);
        CHECK(metrics->run_times().count == stats.succeeded + stats.failed);
        const json recorded = parsed(*trace);
        CHECK(column(recorded, "X", "/dur").size() == stats.succeeded + stats.failed);
        CHECK(column(recorded, "b", "/id").size() == 600);
        CHECK(column(recorded, "C", "/args/length").back() == 0);
    }

    TEST_CASE("an observer that throws loses no task and silences no other observer") {
        const auto metrics = std::make_shared<taskgate::metrics>();
        const auto thrower = std::make_shared<throwing_observer>();
        std::atomic<int> errors{0};
        taskgate::gate limit{{.concurrency = 1,
                              .on_error = [&](std::exception_ptr /*error*/) { ++errors; },
                              .observer = taskgate::combine({thrower, metrics, thrower})}};
        run_every_outcome(limit);
        CHECK(limit.stats().succeeded == 4);
        CHECK(limit.stats().failed == 3);
        CHECK(metrics->run_times().count == 8);
        CHECK(errors == 10 + 8 + 1 + 10);  // queued, started, retried, ended
        CHECK(limit.spawn([] { return 7; }).get() == 7);
    }

    TEST_CASE("combine leaves out null observers") {
        const auto metrics = std::make_shared<taskgate::metrics>();
        CHECK(taskgate::combine({nullptr, metrics}).get() == metrics.get());
        CHECK(taskgate::combine({nullptr, nullptr}).get() == nullptr);
    }
}

TEST_SUITE("printable") {
    TEST_CASE("text in any script is kept") {
        const std::string text = "plain \"é\" \\ 日本語 עברית 🙂 \xf4\x8f\xbf\xbf";
        CHECK(taskgate::printable(text) == text);
    }

    TEST_CASE("control codes, reordering marks and invalid UTF-8 are spelled out") {
        const std::map<std::string, std::string> cases{
            {odd_name, odd_name_shown},
            {"\t\r\x7f", R"(\x09\x0d\x7f)"},
            {{'\xe2', '\x80', '\xae'}, R"(\xe2\x80\xae)"},  // right-to-left override
            {{'\xe2', '\x80', '\x8f'}, R"(\xe2\x80\x8f)"},  // right-to-left mark
            {{'\xd8', '\x9c'}, R"(\xd8\x9c)"},              // Arabic letter mark
            {"\xc0\xaf", R"(\xc0\xaf)"},                    // too long a spelling of '/'
            {"\xed\xa0\x80", R"(\xed\xa0\x80)"},            // a surrogate
            {"\xf4\x90\x80\x80", R"(\xf4\x90\x80\x80)"},    // past the last code point
            {"\xe6\x97", R"(\xe6\x97)"},                    // cut short
            {"\xe6\"é", R"(\xe6"é)"},
        };
        for (const auto& each : cases) CHECK(taskgate::printable(each.first) == each.second);
    }

    TEST_CASE("any bytes as a name survive a strict JSON parser") {
        std::mt19937 random{6};  // NOLINT(bugprone-random-generator-seed): reproducible
        taskgate::trace trace;
        json expected = json::array();
        for (int i = 0; i < 500; ++i) {
            std::string name(1 + random() % 12, ' ');
            for (char& byte : name) byte = static_cast<char>(random() | (random() & 0x80));
            scripted_task{trace, i * 1us, "", name}.start(i * 1us).end(i * 1us);
            expected.push_back(taskgate::printable(name));
        }
        CHECK(column(parsed(trace), "X", "/name") == expected);
    }
}

TEST_SUITE("metrics") {
    TEST_CASE("each span falls in the first bucket that holds it") {
        taskgate::metrics metrics{{1ms, 1s}};
        scripted_task{metrics, 0ms}.start(1ms).end(2ms + 1ns);
        scripted_task{metrics, 0s, "b"}.start(2s).retry(3s).start(3s).end(8s);
        scripted_task{metrics, 0s}.end(9s, outcome::expired);

        const auto counts = [](const taskgate::histogram& times) {
            json each;
            for (const auto& bucket : times.buckets) each.push_back(bucket.count);
            return each;
        };
        CHECK(counts(metrics.wait_times()) == json{2, 0, 1});
        CHECK(counts(metrics.run_times()) == json{0, 2, 1});
        CHECK(metrics.wait_times().sum.count() == doctest::Approx(2.001));

        const std::string text = metrics.prometheus();
        CHECK(sample(text, R"(run_seconds_bucket{gate="b",le="0.001"})") == 0);
        CHECK(sample(text, R"(run_seconds_bucket{gate="b",le="1"})") == 1);
        CHECK(sample(text, R"(run_seconds_bucket{gate="b",le="+Inf"})") == 2);
        CHECK(sample(text, R"(run_seconds_sum{gate="b"})") == 6);
        CHECK(sample(text, R"(retries_total{gate="b"})") == 1);
        CHECK(sample(text, R"(tasks_settled_total{gate="",outcome="expired"})") == 1);
    }

    TEST_CASE("gauges show what runs and what waits, retries included") {
        taskgate::metrics metrics;
        scripted_task{metrics, 0s}.start(1s);
        scripted_task{metrics, 0s}.start(1s).retry(2s);
        const scripted_task waiting{metrics, 0s};
        CHECK(sample(metrics.prometheus(), R"(tasks_active{gate=""})") == 1);
        CHECK(sample(metrics.prometheus(), R"(tasks_pending{gate=""})") == 2);
    }

    TEST_CASE("bad bucket bounds are refused") {
        using bounds = std::vector<taskgate::duration>;
        for (const bounds& bad : {bounds{0s}, bounds{-1s}, bounds{2s, 1s}, bounds{1s, 1s},
                                  bounds{std::chrono::hours::max()}}) {
            CHECK_THROWS_AS(taskgate::metrics{bad}, std::invalid_argument);
        }
    }

    TEST_CASE("names that are printed alike make one series") {
        taskgate::metrics metrics;
        for (const char* gate : {"\n", R"(\x0a)"}) scripted_task{metrics, 0s, gate}.start(0s);
        CHECK(sample(metrics.prometheus(), R"(tasks_active{gate="\\x0a"})") == 2);
    }

    TEST_CASE("gates past the 256th name share a series") {
        taskgate::metrics metrics;
        for (int i = 0; i < 300; ++i) scripted_task{metrics, 0s, std::to_string(i)}.start(0s);
        const std::string text = metrics.prometheus();
        CHECK(sample(text, R"(tasks_active{gate="255"})") == 1);
        CHECK(sample(text, R"-(tasks_active{gate="(other)"})-") == 44);
    }

    TEST_CASE("a gate's outcomes are reported under its name, in text that promtool accepts") {
        const auto metrics = std::make_shared<taskgate::metrics>();
        for (const std::string& name : {"uploads"s, odd_name, ""s}) {
            taskgate::gate limit{{.concurrency = 2, .name = name, .observer = metrics}};
            run_every_outcome(limit);
        }
        const std::string text = metrics->prometheus();
        CHECK(sample(text, R"(tasks_settled_total{gate="uploads",outcome="succeeded"})") == 4);
        CHECK(sample(text, R"(tasks_settled_total{gate="uploads",outcome="failed"})") == 3);
        CHECK(sample(text, R"(tasks_settled_total{gate="uploads",outcome="cancelled"})") == 2);
        CHECK(sample(text, R"(tasks_settled_total{gate="uploads",outcome="expired"})") == 1);
        // MSVC's preprocessor cannot quote this within a macro.
        const char* const odd_series =
            R"(tasks_submitted_total{gate="a\"b\\c\\x0ad\\x1b[2J\\x00\\xff\\xc2\\x9b é"})";
        CHECK(sample(text, odd_series) == 10);
#ifdef PROMTOOL
        CHECK(promtool_accepts(text));
        CHECK(promtool_accepts(taskgate::metrics{}.prometheus()));
        CHECK_FALSE(promtool_accepts(text + "taskgate_tasks_active{gate=\"\xff\"} 1\n"));
#endif
    }
}

TEST_SUITE("trace") {
    TEST_CASE("it shows each wait, each run and the queue's length") {
        taskgate::trace trace;
        scripted_task{trace, 10us, "g", "first"}.start(12us).retry(15us).start(20us).end(24500ns);
        scripted_task{trace, 11us, "g"}.end(17us, outcome::cancelled);

        const json recorded = parsed(trace);
        CHECK(column(recorded, "X", "/name") == json::array({"first", "first"}));
        CHECK(column(recorded, "X", "/ts") == json{2, 10});
        CHECK(column(recorded, "X", "/dur") == json{3, 4.5});
        CHECK(column(recorded, "X", "/args/outcome") == json::array({"retried", "succeeded"}));
        CHECK(column(recorded, "b", "/ts") == json{0, 1, 5});
        CHECK(column(recorded, "e", "/ts") == json{2, 7, 10});
        CHECK(column(recorded, "b", "/id") == column(recorded, "e", "/id"));
        CHECK(column(recorded, "b", "/args/outcome") == json{"started", "cancelled", "started"});
        CHECK(column(recorded, "C", "/args/length") == json{1, 2, 1, 2, 1, 0});
        CHECK(column(recorded, "C", "/name").front() == "g queue");
        CHECK(recorded.at("otherData").at("dropped_events") == 0);
    }

    TEST_CASE("a task's events stay in order when the clock stands still") {
        taskgate::trace trace;
        scripted_task{trace, 0s}.start(0s).retry(0s).start(0s).retry(0s).end(0s, outcome::expired);
        CHECK(column(parsed(trace), "C", "/args/length") == json{1, 0, 1, 0, 1, 0});
    }

    TEST_CASE("a task that hangs is shown as unfinished, and so is the one behind it") {
        const auto trace = std::make_shared<taskgate::trace>();
        std::latch started{1};
        std::latch go{1};
        const taskgate::gate limit{{.concurrency = 1, .name = odd_name, .observer = trace}};
        limit.with({.name = odd_name}).post([&] {
            started.count_down();
            go.wait();
        });
        limit.post([] {});
        started.wait();
        const json recorded = parsed(*trace);
        go.count_down();
        CHECK(column(recorded, "X", "/name") == json::array({odd_name_shown}));
        CHECK(column(recorded, "X", "/args/gate") == json::array({odd_name_shown}));
        CHECK(column(recorded, "X", "/args/outcome") == json::array({"unfinished"}));
        CHECK(column(recorded, "b", "/args/outcome") == json::array({"started", "unfinished"}));
    }

    TEST_CASE("a full trace keeps its beginning and says how much it dropped") {
        taskgate::trace trace{{.max_bytes = 10'000}};
        for (int i = 0; i < 1000; ++i) scripted_task{trace, i * 1s}.start(i * 1s).end(i * 1s + 1ms);
        const std::uint64_t kept = 3000 - trace.dropped();
        CHECK(kept > 250);
        CHECK(kept * 32 <= 10'000);

        const json recorded = parsed(trace);
        CHECK(column(recorded, "X", "/ts").size() == (kept + 1) / 3);
        CHECK(recorded.at("otherData").at("dropped_events") == trace.dropped());
        CHECK(column(recorded, "i", "/name").at(0) ==
              "trace full: " + std::to_string(trace.dropped()) + " dropped");
    }

    TEST_CASE("names count against the bound, and a huge one is cut") {
        taskgate::trace trace{{.max_bytes = 10'000}};
        for (char letter = 'a'; letter <= 'z'; ++letter) {
            scripted_task{trace, 0s, "", std::string(100'000, letter)}.start(0s).end(0s);
        }
        const json names = column(parsed(trace), "X", "/name");
        CHECK(names.size() < 10);
        CHECK(names.at(0) == std::string(1024, 'a'));
    }

    TEST_CASE("after clear it records again, and the queue's length is still right") {
        taskgate::trace trace{{.max_bytes = 100}};
        for (int i = 0; i < 4; ++i) scripted_task{trace, 0s};
        scripted_task last{trace, 0s};
        REQUIRE(trace.dropped() > 0);
        trace.clear();
        last.start(1s).end(2s);
        CHECK(trace.dropped() == 0);
        CHECK(column(parsed(trace), "C", "/args/length") == json::array({4}));
        CHECK(column(parsed(trace), "X", "/dur") == json::array({1e6}));
    }

    TEST_CASE("a run that is under way outlasts clear, even if the trace was full at its start") {
        taskgate::trace trace{{.max_bytes = 1000}};
        while (trace.dropped() == 0) scripted_task{trace, 0s}.start(0s).end(0s);
        scripted_task{trace, 0s, "", "hangs"}.start(1us);
        scripted_task ends{trace, 0s, "", "ends"};
        ends.start(2us).retry(3us).start(4us);
        scripted_task waits{trace, 0s, "", "waits"};
        trace.clear();
        trace.clear();
        ends.end(9us);
        waits.start(9us).end(10us);

        const json recorded = parsed(trace);
        CHECK(column(recorded, "X", "/name") == json{"ends", "waits", "hangs"});
        CHECK(column(recorded, "X", "/ts") == json{3, 8, 0});
        CHECK(column(recorded, "X", "/args/attempt") == json{2, 1, 1});
        CHECK(column(recorded, "X", "/args/outcome") ==
              json{"succeeded", "succeeded", "unfinished"});
        CHECK(column(recorded, "C", "/args/length") == json::array({0}));

        trace.clear();
        CHECK(column(parsed(trace), "X", "/name") == json::array({"hangs"}));
    }

    TEST_CASE("a run that outlasts clear keeps its thread, and may end on another") {
        taskgate::trace trace;
        scripted_task task{trace, 0s};
        std::thread{[&] { task.start(1s); }}.join();
        const json thread = column(parsed(trace), "X", "/tid");
        trace.clear();
        task.end(2s);
        CHECK(column(parsed(trace), "X", "/tid") == thread);
        trace.clear();
        CHECK(column(parsed(trace), "X", "/tid").empty());
    }

    TEST_CASE("the stream's locale does not reach the numbers") {
        struct commas : std::numpunct<char> {
            char do_decimal_point() const override { return ','; }
            std::string do_grouping() const override { return "\1"; }
        };
        taskgate::trace trace;
        scripted_task{trace, 0s}.start(1s).end(2s);
        std::ostringstream out;
        out.imbue({std::locale::classic(), new commas});
        trace.write(out);
        CHECK(json::parse(out.str()) == parsed(trace));
    }

    TEST_CASE("the path to save to is UTF-8") {
        const std::string name = "taskgate é日本 " + std::to_string(std::random_device{}());
        const auto path =
            std::filesystem::temp_directory_path() / std::u8string{name.begin(), name.end()};
        const std::u8string text = path.u8string();
        const taskgate::trace trace;
        trace.save({text.begin(), text.end()});
        CHECK(json::parse(std::ifstream{path}) == parsed(trace));
        std::filesystem::remove(path);
    }

    TEST_CASE("a file that cannot be written is named, and no room is refused") {
        const taskgate::trace empty;
        CHECK_THROWS_WITH_AS(empty.save("/"), doctest::Contains("trace to /"), std::system_error);
        if (std::error_code ignored; std::filesystem::is_character_file("/dev/full", ignored)) {
            CHECK_THROWS_AS(empty.save("/dev/full"), std::system_error);
        }
        CHECK_THROWS_AS(taskgate::trace({.max_bytes = 0}), std::invalid_argument);
    }
}

TEST_SUITE("progress bar") {
    using taskgate::detail::progress;

    TEST_CASE("a line has count, rate, failures and time left") {
        CHECK(plain_line(progress{"up", 120, 30, 2, 0, 2s}) ==
              "up: 30/120 (25%), 15.0/s, 2 failed, 0:06 left");
        CHECK(plain_line(progress{"", 1000, 1, 0, 0, 4s}) == "1/1000 (0%), 0.25/s, 1:06:36 left");
        CHECK(plain_line(progress{"", {}, 500, 0, 0, 1s}) == "500 done, 500/s");
        CHECK(plain_line(progress{"", 9, 9, 0, 7, 2s, true}) ==
              "9/9 (100%), 1.0/s, 7 cancelled, took 0:02");
        CHECK(terminal_line(progress{"up", 4, 1, 0, 0, 1s}, 80) ==
              "up: [#####---------------] 1/4 (25%), 1.0/s, 0:03 left");
    }

    TEST_CASE("no work, no time and more work than was announced all make sense") {
        CHECK(plain_line(progress{"", 0, 0, 0, 0, 0s}) == "0/0 (100%), 0.00/s");
        CHECK(plain_line(progress{"", 5, 0, 0, 0, 9s}) == "0/5 (0%), 0.00/s");
        CHECK(plain_line(progress{"", 5, 6, 0, 0, 1s}) == "6/5 (100%), 6.0/s");
        CHECK(plain_line(progress{"", 1ULL << 63, 1, 0, 0, 1s}).ends_with("9999:00:00 left"));
    }

    TEST_CASE("it fits any terminal and never splits a character") {
        for (std::size_t columns = 1; columns < 100; ++columns) {
            const std::string line =
                terminal_line(progress{"日本語のとても長い名前", 120, 30, 2, 0, 2s}, columns);
            CHECK(line.size() < columns);
            CHECK(taskgate::printable(line) == line);
        }
    }

    TEST_CASE("a pipe gets plain lines, labelled with the gate's name") {
        const channel pipe;
        const auto bar = std::make_shared<taskgate::progress_bar>(
            taskgate::progress_options{.total = 10, .out = pipe.in(), .interval = 1h});
        taskgate::gate limit{{.concurrency = 2, .name = odd_name, .observer = bar}};
        run_every_outcome(limit);
        bar->count_failure();
        bar->finish();
        bar->finish();
        bar->print(odd_name);

        const std::string line = pipe.read_through("\n");
        CHECK(line.starts_with(odd_name_shown + ": 10/10 (100%), "));
        CHECK(contains(line, "/s, 5 failed, 2 cancelled, took "));
        CHECK(pipe.read_through("\n") == odd_name_shown + '\n');
    }

    TEST_CASE("bad options are refused") {
        CHECK_THROWS_AS(taskgate::progress_bar({.total = -1}), std::invalid_argument);
        CHECK_THROWS_AS(taskgate::progress_bar({.out = nullptr}), std::invalid_argument);
        CHECK_THROWS_AS(taskgate::progress_bar({.interval = 0s}), std::invalid_argument);
    }
}
