// Random programs, for the pairs that nobody thought of.

#include <optional>
#include <stop_token>

#include "../scenario.hpp"

namespace race {
namespace {

class random_user {
public:
    explicit random_user(bool uses_time) : uses_time_{uses_time} {}

    void run() {
        const auto act_thrice = [this] {
            for (int i = 0; i < 3; ++i) act(true);
        };
        together(act_thrice, act_thrice);
        settle(limit_);
    }

private:
    /// `may_block` is false inside a task, where the gate cannot see every kind of wait.
    void act(bool may_block) {
        try {
            const unsigned kind = pick(may_block ? 5 : 4);
            if (kind < 3) send(may_block);
            if (kind == 3) steer();
            if (kind == 4) block();
        } catch (const taskgate::error&) {  // Ignored: a random action may be rejected
        } catch (const failure&) {          // Ignored: some tasks throw on purpose
        }
    }

    auto body(bool may_nest) {
        return [this, may_nest](const std::stop_token& stop) {
            book_.use_slot();
            if (may_nest && one_in(2)) act(false);
            if (stop.stop_requested()) throw taskgate::cancelled{};
            if (one_in(6)) throw failure{};
        };
    }

    taskgate::task_options options() {
        taskgate::task_options chosen;
        if (one_in(4)) chosen.priority = 1;
        if (one_in(4)) chosen.weight = 2;
        if (one_in(4)) chosen.key = pick(2);
        if (one_in(3)) chosen.stop = source_.get_token();
        if (!uses_time_) return chosen;
        if (one_in(3)) chosen.start_within = 10us;
        if (one_in(3)) chosen.timeout = 10us;
        if (one_in(3)) chosen.retry = {.attempts = 2, .backoff = 10us};
        return chosen;
    }

    void send(bool may_nest) {
        switch (pick(8)) {
            case 0:
                return limit_.post(book_.work());
            case 1:
                return static_cast<void>(limit_.try_post(book_.work()));
            case 2:
                return limit_.with(options()).post(body(may_nest));
            case 3:
                return limit_.with(options()).spawn(body(may_nest)).get();
            case 4:
                return static_cast<void>(limit_.with(options()).spawn(body(may_nest)).cancel());
            case 5:
                return static_cast<void>(limit_.with(options()).async_acquire());
            case 6:
                return members_.with(options()).post(body(may_nest));
            default:
                group own{limit_};
                own.with(options()).post(body(may_nest));
                own.post(book_.work());
                own.wait();
        }
    }

    void steer() {
        switch (pick(7)) {
            case 0:
                return static_cast<void>(limit_.clear_queue());
            case 1:
                return static_cast<void>(limit_.cancel());
            case 2:
                return static_cast<void>(source_.request_stop());
            case 3:
                return members_.cancel();
            case 4:
                return limit_.set_concurrency(small_limit());
            case 5:
                return limit_.close();
            default:
                limit_.pause();
                limit_.resume();
        }
    }

    void block() {
        switch (pick(3)) {
            case 0:
                return limit_.wait_idle();
            case 1:
                return members_.wait();
            default:
                const permit slot = limit_.with(options()).acquire();
                book_.use_slot();
        }
    }

    const bool uses_time_;
    std::stop_source source_;
    ledger book_{2};
    gate limit_{{.concurrency = small_limit(),
                 .max_pending = one_in(2) ? small_limit() : 100,
                 .capacity = 2 + pick(3),
                 .per_key = 1,
                 .on_error = [](std::exception_ptr /*error*/) { step(); }}};
    group members_{limit_};
};

}  // namespace

SCENARIO(mix, every_verb) { random_user{false}.run(); }

SCENARIO(mix, every_verb_and_the_alarm) {
    may_idle_for(1ms);
    random_user{true}.run();
}

}  // namespace race
