// The jobs of docs/recipes.md, in its order, with the outside world played by the test.

#include <array>
#include <map>
#include <optional>
#include <set>

#include "support.hpp"

using namespace support;

namespace {
thread_local std::shared_ptr<void> connection;
}

TEST_CASE("recipe: an ordered stream does not pile up behind a slow chunk, and may be left early") {
    std::atomic<int> read{0};
    latch window_parsed{8};
    const counter chunks{.on_read = [&](int chunk) { read = chunk + 1; }};
    const auto parse = [&](int chunk) {
        window_parsed.count_down();
        if (chunk == 0) {
            window_parsed.wait();
            CHECK(read == 8);
        }
        return chunk;
    };
    std::vector<int> written;

    const gate limit{4};
    for (const int rows : limit.stream(chunks, parse, {.window = 8})) {
        if (rows == 1000) break;
        written.push_back(rows);
    }

    CHECK(written == numbers(1000));
    CHECK(read <= 1008);
    CHECK(limit.active_count() + limit.pending_count() == 0);
}

TEST_CASE("recipe: a pipeline keeps its limits, its windows and the order of results and errors") {
    int bad_download = 300;
    int bad_image = 301;
    SUBCASE("the first stage fails first") {}
    SUBCASE("the second stage fails first") { std::swap(bad_download, bad_image); }
    const auto stage = [](gauge& running, int bad, const char* error) {
        return [&running, bad, error](int item) {
            running.visit();
            return item != bad ? item : throw std::runtime_error{error};
        };
    };
    gauge downloading;
    gauge decoding;
    std::vector<int> saved;
    const counter urls{.on_read = [&](int url) { CHECK(url - std::ssize(saved) < 8 + 4); }};

    const gate network{4};
    const gate compute{2};
    const std::string end = outcome_of([&] {
        auto downloads =
            network.stream(urls, stage(downloading, bad_download, "download"), {.window = 8});
        for (const int image :
             compute.stream(downloads, stage(decoding, bad_image, "decode"), {.window = 4})) {
            saved.push_back(image);
        }
    });

    CHECK(saved == numbers(300));
    CHECK(end == (bad_download < bad_image ? "download" : "decode"));
    CHECK(downloading.peak() <= 4);
    CHECK(decoding.peak() <= 2);
}

TEST_CASE("recipe: files go in parts with few buffers, and a failing part ends only its file") {
    constexpr int parts = 60;
    constexpr std::size_t bad_file = 1;
    struct upload {
        gauge running, buffers;
        std::atomic<int> stored{0};
    };
    std::array<upload, 5> files;
    gauge overall;
    latch four_at_once{4};
    const auto put_part = [&](std::stop_token stop, std::size_t file, int part,
                              const std::shared_ptr<void>& /*buffer*/) {
        upload& own = files.at(file);
        overall.add(1), own.running.add(1);
        const auto leave = on_destruction([&] { overall.add(-1), own.running.add(-1); });
        if (file == 0) four_at_once.arrive_and_wait();
        if (file == bad_file && part == 2) throw std::runtime_error{"part 2"};
        if (file == bad_file && part > 2) return until_stopped(std::move(stop));
        ++own.stored;
    };
    const auto read_part = [&](std::size_t file) {
        files.at(file).buffers.add(1);
        return on_destruction([&, file] { files.at(file).buffers.add(-1); });
    };

    const gate open_files{3};
    const gate all_parts{6};
    auto results = open_files.map_settled(files, [&](const upload& state, std::size_t file) {
        const gate own{{.concurrency = 4, .max_pending = 8, .parent = &all_parts}};
        taskgate::group file_parts{own};
        const auto on_return = on_destruction([&] { CHECK(state.running.level() == 0); });
        for (int part = 0; part < parts; ++part) {
            file_parts.post(put_part, file, part, read_part(file));
        }
        file_parts.wait();
    });

    CHECK(overall.peak() <= 6);
    for (std::size_t file = 0; file < files.size(); ++file) {
        CHECK(outcome(results[file]) == (file == bad_file ? "part 2" : "ok"));
        CHECK((file == bad_file ? files.at(file).stored <= 2 : files.at(file).stored == parts));
        CHECK(files.at(file).running.peak() <= 4);
        CHECK(files.at(file).buffers.peak() <= 13);
    }
}

TEST_CASE("recipe: a recursive walk needs one slot, no room in the queue and no thread per level") {
    std::set<std::thread::id> threads;
    const gate limit{either_way({.concurrency = 1, .max_pending = 1})};
    const std::function<int(int, int)> count_nodes = [&](int depth, int width) {
        threads.insert(std::this_thread::get_id());
        std::vector<taskgate::future<int>> children;
        for (int i = 0; depth > 0 && i < width; ++i) {
            children.push_back(limit.spawn(count_nodes, depth - 1, width));
        }
        int total = 1;
        for (auto& child : children) total += child.get();
        return total;
    };

    CHECK(limit.spawn(count_nodes, 4, 8).get() == 4681);
    CHECK(threads.size() == 1);
    threads.clear();
    const int levels = sanitized ? 50 : 300;  // a sanitizer makes frames several times as large
    CHECK(limit.spawn(count_nodes, levels, 1).get() == levels + 1);
    CHECK(threads.size() == 1);
}

TEST_CASE("recipe: duplicate requests share one result, though their callers hold every slot" *
          doctest::skip(!gate_sees_all_std_waits)) {
    std::array<std::atomic<int>, 5> made{};
    const auto make_thumbnail = [&](int name) {
        ++made.at(static_cast<std::size_t>(name));
        return name != 0 ? twice(name) : throw std::runtime_error{"corrupt"};
    };
    std::map<int, std::shared_future<int>> thumbnails;
    const gate limit{3};
    const gate one_at_a_time{1};
    const auto thumbnail_of = [&](int name) {
        const auto look_up = [&] {
            std::shared_future<int>& known = thumbnails[name];
            if (!known.valid()) known = limit.submit(make_thumbnail, name).share();
            return known;
        };
        return one_at_a_time.spawn(look_up).get();
    };

    auto pages =
        limit.map_settled(numbers(60), [&](int page) { return thumbnail_of(page / 12).get(); });

    for (int page = 0; auto& each : pages) {
        CHECK((page < 12 ? outcome(each) == "corrupt" : each.get() == twice(page / 12)));
        ++page;
    }
    for (const std::atomic<int>& times : made) CHECK(times == 1);
}

TEST_CASE("recipe: each thread has one connection, which ends with the gate") {
    gauge open;
    const job connect = [&] {
        open.add(1);
        connection = on_destruction([&] { open.add(-1); });
    };
    {
        const gate db{{.concurrency = 4, .threads = taskgate::thread_options{.on_start = connect}}};
        db.for_each(numbers(200), [](int /*query*/) { CHECK(connection.use_count() == 1); });
    }
    CHECK(open.peak() == 4);
    CHECK(open.level() == 0);

    const taskgate::thread_options unreachable{.on_start = failing("no route")};
    CHECK(outcome_of([&] { const gate db{{.concurrency = 4, .threads = unreachable}}; }) ==
          "no route");
}

TEST_CASE("recipe: a permit is released in a callback on another thread") {
    gauge in_flight;
    std::vector<std::jthread> network;
    const auto send = [&](auto on_reply) {
        in_flight.add(1);
        network.emplace_back([&, on_reply = std::move(on_reply)]() mutable {
            in_flight.add(-1);
            on_reply();
        });
    };

    gate limit{3};
    for (int request = 0; request < 50; ++request) {
        send([slot = limit.acquire()]() mutable { slot.release(); });
        limit.post(in_flight.visitor());
    }
    limit.wait_idle();

    CHECK(in_flight.level() == 0);
    CHECK(in_flight.peak() <= 3);
}

TEST_CASE("recipe: shutdown wakes producers, stops what runs and settles every future") {
    latch started{2};
    gate limit{{.concurrency = 2, .max_pending = 2}};
    std::array running{limit.submit(stoppable(started)), limit.submit(stoppable(started))};
    started.wait();
    std::array queued{limit.submit(never), limit.submit(never)};
    auto producer = elsewhere([&] { limit.post(never); });
    CHECK(stays_unready(producer));

    limit.close();
    if (!limit.wait_idle_for(10ms)) limit.cancel();
    limit.wait_idle();

    CHECK(outcome(producer) == "closed");
    for (auto& each : running) CHECK((is_ready(each) && outcome(each) == "ok"));
    for (auto& each : queued) CHECK((is_ready(each) && outcome(each) == "cancelled"));
}

TEST_CASE("recipe: a crawler keeps each host's delay, and one stalled host delays no other") {
    constexpr std::size_t hosts = 20;
    constexpr int pages = 6;
    constexpr auto delay = 5ms;
    std::array<gauge, hosts> per_host;
    std::array<std::atomic<int>, hosts> fetched{};
    latch others_done{(hosts - 1) * pages};
    const auto before = steady_clock::now();
    const auto fetch = [&](std::size_t host) {
        const int earlier = fetched.at(host)++;
        CHECK(steady_clock::now() - before >= earlier * delay);
        per_host.at(host).add(1);
        host == 0 ? others_done.wait() : others_done.count_down();
        per_host.at(host).add(-1);
    };

    gate crawler{{.concurrency = 3, .per_key = 2, .per_key_rate = {.starts = 1, .per = delay}}};
    for (std::size_t host = 0; host < hosts; ++host) {
        for (int page = 0; page < pages; ++page) crawler.with({.key = host}).post(fetch, host);
    }
    crawler.wait_idle();

    for (const gauge& host : per_host) CHECK(host.peak() <= 2);
}

TEST_CASE("recipe: after a 429 no request goes out until its time, and all get through") {
    constexpr auto retry_after = 30ms;
    std::once_flag first_request;
    steady_clock::time_point open_at;
    std::atomic<int> refusals{0};
    const job ask = [&] {
        std::call_once(first_request, [&] { open_at = steady_clock::now() + retry_after; });
        if (steady_clock::now() >= open_at) return;
        ++refusals;
        throw taskgate::throttled{retry_after};
    };

    const gate api{8};
    api.with({.retry = {.attempts = 2, .backoff = 0s}}).for_each(numbers(40), [&](int /*call*/) {
        ask();
    });

    CHECK(api.stats().succeeded == 40);
    CHECK(refusals <= 8);  // only those that were under way
}

TEST_CASE("recipe: requests keep to three quotas, and spend none while they wait") {
    const gate day{{.rate = {.starts = 6, .per = 24h}}};
    gate model{{.concurrency = 1, .rate = {.starts = 4, .per = 1h, .cost = 100}, .parent = &day}};
    const auto stops_after = [&](std::uint64_t requests) {
        wait_until([&] { return day.stats().succeeded >= requests; });
        return !day.wait_idle_for(5ms) && day.stats().succeeded == requests;
    };

    for (int i = 0; i < 10; ++i) {
        model.with({.cost = 60}).post([] { taskgate::this_task::set_cost(20); });
    }

    CHECK(stops_after(3));  // 3 × 20 + 60 tokens would be too many
    model.set_rate({.starts = 4, .per = 1h, .cost = 1000});
    CHECK(stops_after(4));
    model.set_rate({.starts = 4, .per = 1ms, .cost = 100});
    CHECK(stops_after(6));
    CHECK(model.clear_queue() == 4);
}

TEST_CASE("recipe: a quiet tenant gets the next slot, and only the noisy one is refused") {
    const gate server{{.concurrency = 4, .per_key_pending = 100, .fair = true}};
    const auto noisy = server.with({.key = "noisy"});
    std::atomic<int> handled{0};
    const blocker three{noisy, 3};
    blocker fourth{noisy};

    int accepted = 0;
    for (int i = 0; i < 800; ++i) accepted += noisy.try_post(counting(handled)) ? 1 : 0;
    auto quiet = server.with({.key = "quiet"}).try_spawn([&] { return handled.load(); });
    fourth.release();

    CHECK(accepted == 100);
    CHECK(quiet.transform([](auto& future) { return future.get(); }) == 0);
    wait_until([&] { return handled == accepted; });
}

TEST_CASE("recipe: each account's events apply in order, through retries and failures") {
    constexpr int events = 30;
    constexpr int hopeless = 7;
    struct account {
        std::vector<int> applied;
        int attempts = 0;
    };
    std::array<account, 6> all;
    const auto apply_event = [&](std::size_t id, int event) {
        account& own = all.at(id);
        if (++own.attempts % 3 == 1 || event == hopeless) throw std::runtime_error{"busy"};
        own.applied.push_back(event);
    };
    journal errors;

    const gate accounts{{.concurrency = 4, .per_key = 1, .on_error = errors.on_error()}};
    for (int event = 0; event < events; ++event) {
        for (std::size_t id = 0; id < all.size(); ++id) {
            accounts.with({.key = id, .retry = {.attempts = 3, .backoff = 200us}})
                .post(apply_event, id, event);
        }
    }
    accounts.wait_idle();

    std::vector<int> expected = numbers(events);
    std::erase(expected, hopeless);
    for (const account& each : all) CHECK(each.applied == expected);
    CHECK(errors.text() == "busy busy busy busy busy busy");
}

TEST_CASE("recipe: an adaptive gate gets every call through a service that takes one at a time") {
    const gate service{{.concurrency = 256, .adaptive = true}};
    std::atomic<bool> is_busy{false};
    const auto ask = [&](int request) {
        if (is_busy.exchange(true)) throw taskgate::throttled{100us};
        // The first call lasts until the others have been refused often enough.
        if (service.stats().succeeded == 0) wait_until([&] { return service.concurrency() == 1; });
        is_busy = false;
        return request;
    };

    const auto patient = service.with({.retry = {.attempts = taskgate::unlimited, .backoff = 0s}});
    CHECK(patient.map(numbers(200), ask) == numbers(200));
}

TEST_CASE("recipe: a file processor keeps to its memory budget and starves no big file") {
    constexpr long budget = 512L << 20;
    std::vector<long> files(600);
    for (std::size_t i = 0; i < files.size(); ++i) files[i] = 1L << (i * 7 % 31);
    gauge in_memory;
    std::atomic<std::size_t> processed{0};
    const auto process = [&](long size, std::size_t index) {
        in_memory.add(size);
        CHECK(in_memory.level() <= std::max(budget, size));
        if (size > budget) CHECK(processed == index);  // no later file overtook it
        ++processed;
        in_memory.add(-size);
    };

    const gate limit{{.concurrency = 16, .capacity = budget}};
    limit.for_each(files, process, {.weight_of = [](long size) { return size; }});

    CHECK(processed == files.size());
}

TEST_CASE("recipe: a query server serves interactive queries first, or fails them in time") {
    journal log;
    gate limit{{.concurrency = 1, .ageing = 1h}};
    const auto interactive = limit.with({.priority = 10, .start_within = 1h});
    const auto hurried = limit.with({.priority = 10, .start_within = 5ms});

    blocker stuck{limit};
    limit.post(log.writer("batch"));
    interactive.post(log.writer("interactive"));
    CHECK(outcome(hurried.spawn(never)) == "expired");
    stuck.release();
    limit.wait_idle();
    CHECK(log.text() == "interactive batch");

    limit.pause();
    CHECK(outcome(hurried.spawn(never)) == "expired");
}

TEST_CASE("recipe: calls to a flaky service time out and retry, if that is worth it") {
    const auto worth_retrying = [](const std::exception_ptr& error) {
        try {
            std::rethrow_exception(error);
        } catch (const taskgate::timed_out&) {
            return true;
        } catch (...) {
            return false;
        }
    };
    journal log;
    int attempts = 0;
    const auto call = [&](std::stop_token stop) {
        log.write("call");
        if (++attempts == 3) return;
        until_stopped(std::move(stop));
        throw std::runtime_error{"interrupted"};
    };
    const taskgate::retry_options retry{.attempts = 4, .backoff = 2ms, .when = worth_retrying};
    std::future<void> reply;
    std::future<void> refused;
    {
        gate limit{1};
        limit.pause();
        reply = limit.with({.timeout = 5ms, .retry = retry}).submit(call);
        refused = limit.with({.timeout = 1h, .retry = retry}).submit(job{[&] {
            log.write("other");
            throw std::runtime_error{"forbidden"};
        }});
    }
    CHECK(log.text() == "call other call call");
    CHECK(outcome(reply) == "ok");
    CHECK(outcome(refused) == "forbidden");
}

TEST_CASE("recipe: an operator changes every limit under load, and no task is lost") {
    // A task that starts after a change, beside tasks that did too, must find the new limits kept.
    struct period {
        int concurrency, capacity, per_key;
        gauge tasks{}, weight{};
        std::array<gauge, 3> keys{};
    };
    std::array<period, 4> periods{{{8, 20, 4}, {2, 20, 4}, {6, 5, 4}, {6, 20, 1}}};
    constexpr int tasks_per_period = 150;
    gate limit{{.concurrency = 1, .max_pending = 50}};

    for (period& now : periods) {
        limit.set_concurrency(now.concurrency);
        limit.set_capacity(now.capacity);
        limit.set_per_key(now.per_key);
        limit.set_rate({.starts = 10 * now.concurrency, .per = 1ms});
        std::vector<taskgate::future<void>> measured;
        for (int i = 0; i < tasks_per_period / 2; ++i) {
            const auto key = static_cast<std::size_t>(i % 3);
            const int weight = 1 + i % 4;
            measured.push_back(limit.with({.weight = weight, .key = key}).spawn(job{[=, &now] {
                now.tasks.add(1);
                now.weight.add(weight);
                now.keys.at(key).visit();
                now.weight.add(-weight);
                now.tasks.add(-1);
            }}));
        }
        // The load under which the next change is made.
        for (int i = 0; i < tasks_per_period / 2; ++i) limit.with({.key = i % 3}).post(nothing);
        taskgate::get_all(measured);
    }
    limit.wait_idle();

    CHECK(limit.stats().succeeded == periods.size() * tasks_per_period);
    for (const period& each : periods) {
        CHECK(each.tasks.peak() <= each.concurrency);
        CHECK(each.weight.peak() <= each.capacity);
        for (const gauge& key : each.keys) CHECK(key.peak() <= each.per_key);
    }
}
