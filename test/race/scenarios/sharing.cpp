// The gate's side of a shared limit, against a link that answers from a thread of its own.

#include <memory>
#include <mutex>
#include <optional>

#include <taskgate/shared_limit.hpp>

#include "../scenario.hpp"
#include "runtime/mutex.hpp"

namespace race {
namespace {

/// One slot, which is sent for each time that it is wanted.
class distant_slot final : public taskgate::shared_limit::link {
public:
    using token = taskgate::shared_limit::token;

    explicit distant_slot(taskgate::shared_limit::listener& owner) : gate_{owner} {}
    ~distant_slot() override {
        update([this] { is_closing_ = true; });
        server_.join();
        expect(where_ != place::in_use, "the shared slot comes back");
    }

    void want(std::size_t slots) noexcept override {
        update([&] {
            is_wanted_ = slots > 0;
            if (!is_wanted_ && where_ == place::in_hand) where_ = place::away;
        });
    }
    std::size_t in_hand() noexcept override {
        const std::lock_guard lock{guard_};
        return where_ == place::in_hand ? 1 : 0;
    }
    std::optional<token> take() noexcept override {
        if (!move(place::in_hand, place::in_use)) return std::nullopt;
        return ++grants_;
    }
    void give_back(token slot) noexcept override {
        expect(slot == grants_ && move(place::in_use, place::away), "a slot is given back once");
    }

private:
    enum class place : std::uint8_t { away, in_hand, in_use };

    template <class Change>
    void update(Change change) {
        const std::lock_guard lock{guard_};
        change();
        changes_.fetch_add(1, std::memory_order_relaxed);
        unpark(&changes_, 1);
    }

    bool move(place from, place to) {
        const std::lock_guard lock{guard_};
        if (where_ != from) return false;
        where_ = to;
        return true;
    }

    void serve() {
        for (std::unique_lock lock{guard_}; !is_closing_; lock.lock()) {
            const std::uint32_t seen = changes_.load(std::memory_order_relaxed);
            const bool sends = is_wanted_ && where_ == place::away;
            if (sends) where_ = place::in_hand;
            lock.unlock();
            if (sends) {
                gate_.slots_arrived();
            } else {
                park(changes_, seen, for_ever);
            }
        }
    }

    taskgate::shared_limit::listener& gate_;
    taskgate::detail::mutex guard_;
    // Written under `guard_`, which orders all the rest.
    std::atomic<std::uint32_t> changes_{0};
    place where_ = place::away;
    bool is_wanted_ = false;
    bool is_closing_ = false;
    token grants_ = 0;
    std::thread server_{[this] { serve(); }};
};

struct distant_limit final : taskgate::shared_limit {
    std::unique_ptr<link> attach(listener& owner) override {
        attached = &owner;
        return std::make_unique<distant_slot>(owner);
    }

    listener* attached = nullptr;
};

}  // namespace

SCENARIO(sharing, a_slot_arrives_against_push_and_destruction) {
    ledger book{1};
    {
        const gate limit{{.concurrency = 2, .shared = std::make_shared<distant_limit>()}};
        together([&] { limit.post(book.work()), limit.post(book.work()); },
                 [&] {
                     const permit slot = limit.acquire();
                     book.use_slot();
                 });
    }
    expect(book.ran() == 3, "every task runs");
}

// A producer that lent its slot would have to wait for the task, which waits for the producer.
SCENARIO(sharing, a_producer_lends_no_slot_while_one_is_on_its_way) {
    latch has_posted;
    const auto far_side = std::make_shared<distant_limit>();
    const gate outer{{.concurrency = 1, .shared = far_side}};
    const gate inner{{.concurrency = 2, .max_pending = 1, .shared = far_side}};
    const auto produce = [&] {
        // The model may let the limit take so long that a loan is right.
        inner.post([&, is_late_at = read_clock() + std::chrono::nanoseconds{10ms}.count()] {
            if (read_clock() < is_late_at) has_posted.wait();
        });
        inner.post([] {});
        has_posted.count_down();
    };
    outer.spawn(produce).get();
    expect(settle(inner).succeeded == 2, "both tasks run");
}

SCENARIO(sharing, an_outage_against_admission) {
    ledger book{1};
    counter reports;
    const auto far_side = std::make_shared<distant_limit>();
    const gate limit{{.concurrency = 2,
                      .on_error = [&](std::exception_ptr /*error*/) { reports.add(); },
                      .shared = far_side}};
    const auto produce = [&] {
        for (int i = 0; i < 2; ++i) succeeds<failure>(limit.spawn(book.work()));
    };
    together(produce, [&] {
        far_side->attached->slot_lost(1);
        far_side->attached->report(std::make_exception_ptr(failure{}));
        far_side->attached->fail_waiting(std::make_exception_ptr(failure{}));
    });
    expect(settle(limit).succeeded == book.ran(), "a task either runs or learns of the outage");
    expect(reports.read() == 1, "on_error hears of it once");
}

}  // namespace race
