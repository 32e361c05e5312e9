#include "job_slots.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace taskgate::detail {

/// In a forked child the slots are still the parent's, so a link does nothing there.
class job_slots::gate_link final : public link {
public:
    gate_link(std::shared_ptr<job_slots> pool, listener& gate) : pool_{std::move(pool)} {
        const lock held{pool_->mutex_};
        me_ = pool_->members_.insert(pool_->members_.begin(), {&gate});
    }

    ~gate_link() override {
        if (pool_->inherited()) return;
        lock held{pool_->mutex_};
        me_->wanted = 0;
        pool_->dealer_is_back_.wait(held, [this] { return pool_->being_told_ != &*me_; });
        pool_->assigned_ -= me_->in_hand + me_->running;
        pool_->members_.erase(me_);
        pool_->rebalance();
    }

    void want(std::size_t slots) noexcept override {
        if (pool_->inherited()) return;
        const lock held{pool_->mutex_};
        me_->wanted = slots;
        if (me_->in_hand > slots) pool_->assigned_ -= std::exchange(me_->in_hand, slots) - slots;
        pool_->rebalance();
    }

    std::size_t in_hand() noexcept override {
        if (pool_->inherited()) return 0;
        const lock held{pool_->mutex_};
        return me_->in_hand + (may_take_spare() ? 1 : 0);
    }

    std::optional<token> take() noexcept override {
        if (pool_->inherited()) return std::nullopt;
        const lock held{pool_->mutex_};
        if (me_->in_hand > 0) {
            --me_->in_hand;
        } else if (may_take_spare()) {
            ++pool_->assigned_;
        } else {
            return std::nullopt;
        }
        ++me_->running;
        if (me_->wanted > 0) --me_->wanted;
        return ++pool_->last_token_;
    }

    void give_back(token /*slot*/) noexcept override {
        if (pool_->inherited()) return;
        const lock held{pool_->mutex_};
        --me_->running;
        if (others_starve()) {
            --pool_->assigned_;
            pool_->queue_last(me_);
        } else {
            ++me_->in_hand;
        }
    }

private:
    [[nodiscard]] bool others_starve() const noexcept {
        return std::ranges::any_of(pool_->members_, [this](const member& other) {
            return &other != &*me_ && other.starved();
        });
    }

    /// Spares the first task, and `try_acquire`, the way through the dealer.
    [[nodiscard]] bool may_take_spare() const noexcept {
        return pool_->has_spare() && !others_starve();
    }

    std::shared_ptr<job_slots> pool_;
    members::iterator me_;
};

job_slots::job_slots(std::unique_ptr<platform::token_pool> tokens)
    : tokens_{std::move(tokens)}, dealer_{platform::start_io_thread([this] { deal(); })} {}

job_slots::~job_slots() {
    {
        const lock held{mutex_};
        stopping_ = true;
    }
    tokens_->interrupt();
    dealer_.join();
}

std::unique_ptr<shared_limit::link> job_slots::attach(listener& gate) {
    if (inherited()) {
        throw std::logic_error{"taskgate: this jobserver() is from before a fork; call it again"};
    }
    return std::make_unique<gate_link>(shared_from_this(), gate);
}

void job_slots::surrender() noexcept {
    if (inherited()) return;
    if (platform::other_threads_were_killed()) return return_bytes(0);
    lock held{mutex_};
    surrendered_ = true;
    // A dealer that still waited might take one of the tokens again.
    tokens_->interrupt();
    dealer_is_back_.wait(held, [this] { return !awaits_token_; });
    return_bytes(0);
}

void job_slots::deal() {
    lock held{mutex_};
    while (!stopping_) {
        const auto next = first_starved();
        const bool needed = next != members_.end();
        if (needed && (has_spare() || try_read_slot())) {
            ++assigned_;
            ++next->in_hand;
            queue_last(next);
            being_told_ = &*next;
            held.unlock();
            next->gate->slots_arrived();
            held.lock();
            being_told_ = nullptr;
            dealer_is_back_.notify_all();
            continue;
        }
        await_change(held, needed && !surrendered_);
    }
}

void job_slots::await_change(lock& held, bool needs_token) {
    awaits_token_ = needs_token;
    held.unlock();
    const auto byte = tokens_->wait(needs_token);
    held.lock();
    if (byte) {
        bytes_ += *byte;
        rebalance();  // the need may have passed
    }
    awaits_token_ = false;
    dealer_is_back_.notify_all();
}

bool job_slots::try_read_slot() noexcept {
    const auto byte = surrendered_ ? std::nullopt : tokens_->try_take();
    if (byte) bytes_ += *byte;
    return byte.has_value();
}

job_slots::members::iterator job_slots::first_starved() noexcept {
    return std::ranges::find_if(members_, &member::starved);
}

void job_slots::queue_last(members::iterator served) noexcept {
    members_.splice(members_.end(), members_, served);
}

/// Returns the bytes that no gate can use, and wakes the dealer if it has work that it cannot see.
void job_slots::rebalance() noexcept {
    std::size_t usable = assigned_;
    for (const member& each : members_) {
        if (each.starved()) usable += std::min(each.wanted - each.in_hand, bytes_.size() + 1);
    }
    return_bytes(usable > 0 ? usable - 1 : 0);
    if (usable > assigned_ && (has_spare() || !awaits_token_)) tokens_->interrupt();
}

void job_slots::return_bytes(std::size_t keep) noexcept {
    for (; bytes_.size() > keep; bytes_.pop_back()) tokens_->give_back(bytes_.back());
}

}  // namespace taskgate::detail
