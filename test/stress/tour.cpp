#include "tour.hpp"

#include <array>
#include <new>
#include <optional>
#include <string_view>
#include <system_error>

#include <taskgate/limit_function.hpp>
#include <taskgate/observers.hpp>
#include <taskgate/task_local.hpp>

#include "process.hpp"
#include "support.hpp"

namespace stress {

using namespace support;

namespace {

constexpr int slots = 2;
constexpr int queue_length = 4;
constexpr int answer = 42;

/// Throwing it needs no `operator new`.
struct planned_failure {};

/// Counts its runs, and owns a share of the counter. Copying it needs no memory.
struct counted_task {
    int operator()() const { return ++*runs, answer; }
    std::shared_ptr<std::atomic<int>> runs;
};

/// False if `action` gave up for want of memory or of a thread. Any other exception is a fault.
template <class Action>
bool succeeds(Action action) noexcept {
    try {
        action();
        return true;
    } catch (const std::bad_alloc&) {  // Ignored: the result is false
    } catch (const std::system_error& refusal) {
        insist(std::string_view{refusal.what()}.starts_with("taskgate: cannot start a thread"),
               "an error names its cause");
    }
    return false;
}

template <class Error, class Action>
void expect(Action action) {
    try {
        action();
    } catch (const Error&) {
        return;
    }
    insist(false, "the expected error is thrown");
}

}  // namespace

class stage {
public:
    explicit stage(shortage& lacking) : lacking_{lacking} {}

    [[nodiscard]] gate& get_gate() { return limit.value(); }
    [[nodiscard]] bool is_short() const { return lacking_.has_refused(); }
    /// Returns whether anything was refused.
    bool end_shortage() { return was_refused_ |= lacking_.end(); }

    /// Sends a task by `verb`. Unless that throws, the task must run.
    template <class Verb>
    auto owe(Verb verb) {
        auto handle = verb(work);
        ++owed;
        return handle;
    }
    template <class Verbs>
    taskgate::future<int> spawn(const Verbs& to) {
        return owe([&](const counted_task& task) { return to.spawn(task); });
    }
    template <class Verbs>
    void post(const Verbs& to) {
        to.post(work);
        ++owed;
    }

    /// Call it once the shortage is over.
    void check_that_all_is_well() {
        if (limit) {
            limit->resume();
            limit->wait_idle();
            const taskgate::gate_stats stats = limit->stats();
            insist(
                stats.submitted == stats.succeeded + stats.failed + stats.cancelled + stats.expired,
                "each task has exactly one outcome");
            if (!is_closed) check_that_nothing_has_leaked();
        }
        // Only the tasks of a limited function and callbacks may still be on their way.
        wait_until([&] { return work.runs.use_count() == 1; });
        insist(*work.runs == owed, "each accepted task runs once, and no other");
    }

    counted_task work{std::make_shared<std::atomic<int>>(0)};
    std::atomic<int> owed{0};
    std::atomic<int> reports{0};
    bool is_closed = false;
    /// For tasks that may outlive their scene, and whose runs are not exactly known.
    std::atomic<int> attempts{0};
    std::optional<gate> limit;

private:
    void check_that_nothing_has_leaked() {
        latch all{slots};
        get_gate().set_rate({});
        for (int i = 0; i < slots; ++i)
            get_gate().with({.weight = 2, .key = 1}).post(all.meeting());
        get_gate().wait_idle();

        get_gate().pause();
        int places = 0;
        while (get_gate().try_post(nothing)) ++places;
        insist(places == queue_length, "the queue has all its room");
        get_gate().clear_queue();
    }

    shortage& lacking_;
    bool was_refused_ = false;
};

namespace {

void get(auto&& future) { insist(future.get() == answer, "a value arrives whole"); }

void one_task(stage& on) { get(on.spawn(on.get_gate())); }

void single_verbs(stage& on) {
    const gate& limit = on.get_gate();
    get(on.owe([&](const counted_task& task) { return limit.submit(task); }));
    get(on.owe([&](const counted_task& task) { return limit.try_submit(task); }).value());
    get(on.owe([&](const counted_task& task) { return limit.try_spawn(task); }).value());
    insist(on.owe([&](const counted_task& task) { return limit.try_post(task); }), "there is room");
    for (int i = 0; i < 2 * queue_length; ++i) on.post(limit);  // it may have to wait for room

    const std::array<char, 4096> too_big_for_a_block{};
    limit.spawn([too_big_for_a_block] { return too_big_for_a_block; }).get();
    expect<planned_failure>([&] { limit.submit([] { throw planned_failure{}; }).get(); });
}

void every_policy(stage& on) {
    const std::stop_source stop;
    on.get_gate().set_rate({.starts = 1, .per = 50us});
    on.get_gate().set_per_key(slots);
    const taskgate::gate_view view =
        on.get_gate().with({.priority = 1,
                            .weight = 3,
                            .key = "a key that is too long to be inline",
                            .stop = stop.get_token(),
                            .start_within = 1h,
                            .timeout = 1h,
                            .retry = {.attempts = 2},
                            .name = "a name that is too long as well"});
    std::array futures{on.spawn(view), on.spawn(view), on.spawn(view)};
    insist(taskgate::get_all(futures).back() == answer, "a value arrives whole");
}

void retries(stage& on) {
    const auto fails_twice = [&on](const std::stop_token& /*stop*/) {
        if (++on.attempts < 3) throw planned_failure{};
        return answer;
    };
    const auto always = [](const std::exception_ptr& /*error*/) { return true; };
    try {
        get(on.get_gate().with({.retry = {3, 1us, always}}).spawn(fails_twice));
    } catch (const planned_failure&) {
        insist(on.reports == 1, "on_error hears why there was no retry");
        throw std::bad_alloc{};
    }
}

void deadlines(stage& on) {
    const auto too_slow = [](std::stop_token stop) {
        until_stopped(std::move(stop));
        throw planned_failure{};
    };
    expect<taskgate::timed_out>(
        [&] { on.get_gate().with({.timeout = 1us}).spawn(too_slow).get(); });
    on.get_gate().pause();
    const taskgate::gate_view impatient = on.get_gate().with({.start_within = 50us});
    taskgate::future<int> late = impatient.spawn(on.work);
    expect<taskgate::expired>([&] { late.get(); });
}

void cancellation(stage& on) {
    on.get_gate().pause();
    taskgate::future<int> unwanted = on.spawn(on.get_gate());
    on.owed -= unwanted.cancel() ? 1 : 0;
    expect<taskgate::cancelled>([&] { unwanted.get(); });

    std::stop_source stop;
    unwanted = on.spawn(on.get_gate().with({.stop = stop.get_token()}));
    on.owed -= stop.request_stop() ? 1 : 0;
    expect<taskgate::cancelled>([&] { unwanted.get(); });

    for (int i = 0; i < queue_length; ++i) on.post(on.get_gate());
    unwanted = on.get_gate().with({.start_within = 0s}).spawn(on.work);  // it finds no room
    on.owed -= static_cast<int>(on.get_gate().cancel());
    expect<taskgate::expired>([&] { unwanted.get(); });

    on.post(on.get_gate());
    on.get_gate().close();
    on.is_closed = true;
    expect<taskgate::closed>([&] { on.post(on.get_gate()); });
}

void groups(stage& on) {
    taskgate::group members{on.get_gate()};
    get(on.spawn(members));
    get(on.spawn(members.with({.key = 1})));
    members.post([] { throw planned_failure{}; });
    expect<planned_failure>([&] { members.wait(); });
    members.cancel();
    expect<taskgate::cancelled>([&] { static_cast<void>(members.submit(on.work).get()); });
}

void ranges(stage& on) {
    const std::vector<int> items = numbers(queue_length + 1);
    const auto run = [runs = on.work.runs](int item) { return twice(item); };
    const taskgate::item_options<int> per_item{[](int item) { return item % 2; }, twice};
    on.get_gate().for_each(items, run);
    insist(on.get_gate().map(items, run, per_item).back() == twice(queue_length), "map is whole");
    insist(on.get_gate().map_settled(items, run).back().get() == twice(queue_length), "all settle");
    int expected = 0;
    for (const int result : on.get_gate().stream(items, run, {.window = 2})) {
        insist(result == twice(expected++), "a stream is in order");
    }
    insist(expected == queue_length + 1, "a stream is whole");
}

void nested_waits(stage& on) {
    const auto parent = [&on] {
        get(on.spawn(on.get_gate().with({.weight = 2, .key = 1})));
        ranges(on);
        groups(on);
    };
    on.get_gate().with({.key = 1}).spawn(parent).get();
}

void permits(stage& on) {
    taskgate::permit first = on.get_gate().acquire();
    const std::optional<taskgate::permit> second = on.get_gate().with({.key = 1}).try_acquire();
    insist(second.has_value(), "a free slot is granted");
    insist(!on.get_gate().try_acquire_for(50us), "never more than concurrency");
    taskgate::future<taskgate::permit> third = on.get_gate().async_acquire();
    on.post(on.get_gate());
    first.release();
    third.get();
}

void callbacks_and_locals(stage& on) {
    static const taskgate::task_local<int> local;
    const auto scope = local.set(answer);
    get(on.get_gate().spawn([] { return *local.get(); }));
    taskgate::future<int> result = on.spawn(on.get_gate());
    result.when_ready(on.work);
    ++on.owed;
}

void limited_functions(stage& on) {
    const auto limited = taskgate::limit_function(on.work, 1);
    get(on.owe([&](const counted_task& /*task*/) { return limited(); }));
}

void observers(stage& on) {
    const gate observed{{.on_error = [](const std::exception_ptr& /*error*/) {},
                         .observer = taskgate::combine({std::make_shared<taskgate::metrics>(),
                                                        std::make_shared<taskgate::trace>()})}};
    get(on.spawn(observed));
    on.post(observed.with({.name = "a name that is too long to be inline"}));
}

void child_gates(stage& on) {
    const gate child{{.concurrency = 1, .max_pending = 1, .parent = &on.get_gate()}};
    const gate grandchild{{.per_key = 1, .parent = &child, .name = "a name that is not inline"}};
    for (int i = 0; i < 3; ++i) on.post(child);
    get(on.spawn(grandchild.with({.key = 1})));
}

void key_limits(stage& on) {
    gate keyed{{.concurrency = slots,
                .per_key_pending = 2,
                .per_key_rate = {.starts = 1, .per = 50us, .cost = 4},
                .fair = true}};
    keyed.throttle(50us, 1);
    for (int i = 0; i < 4; ++i) on.post(keyed.with({.cost = 2, .key = i % 2}));
    keyed.set_per_key_rate({.starts = 2, .per = 50us});
    get(on.spawn(keyed.with({.key = "a key that is too long to be inline"})));
}

void own_threads(stage& on) {
    gate pool{{.concurrency = 2,
               .threads = taskgate::thread_options{.name = "a name that is too long to be inline",
                                                   .on_start = nothing}}};
    on.post(pool);
    pool.set_concurrency(3);
    get(on.spawn(pool));
}

void waits_across_gates(stage& on) {
    const gate other{1};
    const auto back = [&on] { get(on.spawn(on.get_gate().with({.weight = 2 * slots, .key = 1}))); };
    const auto there = [&] { other.spawn(back).get(); };
    taskgate::future<void> done = on.get_gate().with({.weight = 2 * slots, .key = 1}).spawn(there);
    // A loan across gates needs memory, and waits until there is some.
    while (stays_unready(done)) {
        if (on.is_short()) on.end_shortage();
    }
    done.get();
}

void snapshots(stage& on) {
    const taskgate::permit held = on.get_gate().with({.key = 1}).acquire();
    const auto look = [&on] { return on.get_gate().snapshot().holders.size(); };
    insist(
        on.get_gate().with({.name = "a name that is too long to be inline"}).spawn(look).get() == 2,
        "a snapshot shows the task and the permit");
}

void open(stage& on) {
    on.limit.emplace(taskgate::gate_options{
        .concurrency = slots,
        .max_pending = queue_length,
        .capacity = 2 * slots,
        .per_key = slots,
        .name = "a name that is too long to be inline",
        .on_error = [&on](const std::exception_ptr& /*error*/) { ++on.reports; }});
}

}  // namespace

std::span<const scene> scenes() {
    static constexpr std::array<scene, 18> all{{
        {"one task", one_task},
        {"single verbs", single_verbs},
        {"every policy", every_policy},
        {"retries", retries},
        {"deadlines", deadlines},
        {"cancellation", cancellation},
        {"groups", groups},
        {"ranges", ranges},
        {"nested waits", nested_waits},
        {"permits", permits},
        {"callbacks and locals", callbacks_and_locals},
        {"limited functions", limited_functions},
        {"observers", observers},
        {"child gates", child_gates},
        {"key limits", key_limits},
        {"own threads", own_threads},
        {"waits across gates", waits_across_gates},
        {"snapshots", snapshots},
    }};
    return all;
}

bool play_despite(const scene& which, shortage& lacking, long nth, long length) {
    stage on{lacking};
    lacking.begin(nth, length);
    const bool ran_to_its_end = succeeds([&] {
        open(on);
        which.play(on);
        on.get_gate().resume();
        on.get_gate().wait_idle();
    });
    const bool was_refused = on.end_shortage();
    insist(ran_to_its_end || was_refused, "nothing fails without a cause");
    on.check_that_all_is_well();
    return was_refused;
}

void play_every_scene() {
    shortage none;
    for (const scene& each : scenes()) play_despite(each, none, 1, 0);
}

}  // namespace stress
