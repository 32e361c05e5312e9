// Neither sanitizer's runtime may be used in the child of a process with threads: it inherits their
// locks.

#include "own_process.hpp"
#include "soak/soak.hpp"
#include "tour.hpp"

#ifndef TASKGATE_TEST_SANITIZED

using namespace stress;
using namespace support;

namespace {

/// Returns the child's status.
int in_a_fork(const job& body) {
    const pid_t child = fork();
    if (child != 0) return status_of(child);
    alarm(50);  // the watchdog has stayed behind
    body();
    _exit(completed);
}

void insist_on_a_clear_error(const job& action) {
    insist(outcome_of(action).find("made before a fork") != std::string::npos,
           "what is inherited throws an error that names the fork");
}

/// It needs three threads and the timer.
void use_in_a_child(const gate& limit) {
    latch all{3};
    const std::string said = outcome_of([&] {
        for (int i = 0; i < 3; ++i) limit.post(all.meeting());
        limit.with({.timeout = 100us}).spawn(until_stopped).get();
        limit.wait_idle();
    });
    insist(said == "ok", said.c_str());
}

}  // namespace

TEST_CASE("a forked child may use gates of its own, however busy its parent was") {
    const std::jthread busy{[](std::stop_token stop) {
        for (std::uint64_t seed = 1; !stop.stop_requested(); ++seed) {
            soak({.tasks = 10'000, .seed = seed});
        }
    }};
    for (int i = 0; i < 30; ++i) {
        play_every_scene();
        REQUIRE(in_a_fork(play_every_scene) == completed);
    }
}

TEST_CASE("a task may fork, and so may its child") {
    const gate limit{1};
    const auto two_generations = [&] {
        insist_on_a_clear_error([&] { limit.post(never); });
        play_every_scene();
        insist(in_a_fork(play_every_scene) == completed, "a grandchild may use gates");
    };
    CHECK(limit.spawn(in_a_fork, two_generations).get() == completed);
}

TEST_CASE("a gate that was idle at a fork works in the child, and still in the parent") {
    std::optional<gate> plain{std::in_place, 3};
    std::optional<gate> child{taskgate::gate_options{.concurrency = 3, .parent = &*plain}};
    std::optional<gate> own{
        taskgate::gate_options{.concurrency = 3, .threads = taskgate::thread_options{}}};
    std::optional<gate> unlimited{std::in_place, taskgate::unlimited};
    const std::array all{&plain, &child, &own, &unlimited};
    const job use_and_destroy = [&] {
        for (std::optional<gate>* limit : all) {
            use_in_a_child(**limit);
            limit->reset();
        }
    };
    CHECK(in_a_fork(use_and_destroy) == completed);  // they have never been used
    for (std::optional<gate>* limit : all) check_all_slots_work(limit->value(), 3);
    CHECK(in_a_fork([&] {
              use_in_a_child(*own);
              insist(in_a_fork(use_and_destroy) == completed, "a daemon may fork twice");
          }) == completed);
    for (std::optional<gate>* limit : all) check_all_slots_work(limit->value(), 3);
}

TEST_CASE("a gate counts as idle at a fork as soon as its last result has been taken") {
    const gate plain{3};
    const gate child{{.parent = &plain}};
    const gate own{{.concurrency = 3, .threads = taskgate::thread_options{}}};
    const std::vector<std::function<void(const gate&)>> uses{
        [](const gate& limit) { limit.spawn(twice, 1).get(); },
        [](const gate& limit) { static_cast<void>(limit.submit(twice, 1).get()); },
        [](const gate& limit) { limit.with({.timeout = 1h}).spawn(failing("once")).wait(); },
        [](const gate& limit) { limit.map(numbers(4), twice); },
    };
    for (int round = 0; round < 5; ++round) {
        for (const gate* limit : {&plain, &child, &own}) {
            for (const auto& use : uses) {
                use(*limit);
                REQUIRE(in_a_fork([&] { use_in_a_child(*limit); }) == completed);
            }
        }
    }
}

TEST_CASE("in a forked child, a gate's own threads start anew and end with the gate") {
    std::atomic<int> starts{0};
    std::atomic<int> exits{0};
    const taskgate::thread_options hooks{.on_start = counting(starts), .on_exit = counting(exits)};
    std::optional<gate> limit{taskgate::gate_options{.concurrency = 3, .threads = hooks}};
    CHECK(in_a_fork([&] {
              use_in_a_child(*limit);
              limit.reset();
              insist(starts == 6 && exits == 3, "each process has threads of its own");
          }) == completed);
}

TEST_CASE(
    "a busy gate that a child inherits gives a clear error, runs nothing and may be destroyed") {
    std::optional<gate> limit{std::in_place, 2};
    taskgate::future<int> finished = limit->spawn(twice, 21);
    finished.wait();
    taskgate::permit slot = limit->acquire();
    blocker running{*limit};
    std::optional<taskgate::group> members{*limit};
    std::atomic<int> ran{0};
    taskgate::future<void> queued = members->spawn(counting(ran));
    auto results = limit->stream(numbers(3), twice);

    const int status = in_a_fork([&] {
        for (const job& action : std::vector<job>{
                 [&] { limit->submit(never); },
                 [&] { limit->try_post(never); },
                 [&] { limit->with({.key = 1}).spawn(never); },
                 [&] { limit->map(numbers(1), twice); },
                 [&] { static_cast<void>(limit->try_acquire()); },
                 [&] { static_cast<void>(limit->active_count()); },
                 [&] { static_cast<void>(limit->stats()); },
                 [&] { limit->set_concurrency(3); },
                 [&] { limit->clear_queue(); },
                 [&] { limit->pause(); },
                 [&] { limit->close(); },
                 [&] { limit->wait_idle(); },
                 [&] { members->post(never); },
                 [&] { members->wait(); },
                 [&] { members->cancel(); },
                 [&] { results.begin(); },
                 [&] { queued.wait_for(1h); },
                 [&] { queued.when_ready(never); },
                 [&] { queued.get(); },
             }) {
            insist_on_a_clear_error(action);
        }
        insist(finished.get() == 42, "a result from before the fork is still there");
        insist(!queued.cancel(), "the child cannot cancel its parent's task");
        queued = {};
        slot.release();
        {
            const auto destroyed = std::move(results);
        }
        members.reset();
        limit.reset();
        insist(ran == 0, "the child does not run its parent's tasks");
    });
    CHECK(status == completed);
    running.release();
    members->wait();
    CHECK(ran == 1);
}

TEST_CASE("a gate is busy at a fork while another thread has cancelled tasks yet to destroy") {
    const gate parent{1};
    gate child{{.parent = &parent}};
    latch is_destroying;
    latch has_forked;
    child.pause();
    child.post(owning(on_destruction([&] { is_destroying.count_down(), has_forked.wait(); })));
    child.post(never);
    [[maybe_unused]] auto cleared = elsewhere([&] { child.clear_queue(); });
    is_destroying.wait();
    CHECK(in_a_fork([&] { insist_on_a_clear_error([&] { child.post(nothing); }); }) == completed);
    has_forked.count_down();
}

#endif
