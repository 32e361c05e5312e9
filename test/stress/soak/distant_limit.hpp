#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include <taskgate/shared_limit.hpp>

#include "../process.hpp"

namespace stress {

/// A shared limit that never runs out, but whose slots come from another thread, as from a server.
class distant_limit final : public taskgate::shared_limit {
public:
    std::unique_ptr<link> attach(listener& gate) override { return std::make_unique<line>(gate); }

private:
    class line final : public link {
    public:
        explicit line(listener& gate) : server_{[this, &gate] { serve(gate); }} {}
        ~line() override {
            {
                const std::lock_guard lock{mutex_};
                insist(in_use_.empty(), "every shared slot is given back");
                is_ending_ = true;
            }
            changed_.notify_one();
            server_.join();
        }

        void want(std::size_t slots) noexcept override {
            const std::lock_guard lock{mutex_};
            wanted_ = slots;
            in_hand_ = std::min(in_hand_, slots);
            if (in_hand_ < wanted_) changed_.notify_one();
        }
        std::size_t in_hand() noexcept override {
            const std::lock_guard lock{mutex_};
            return in_hand_;
        }
        std::optional<token> take() noexcept override {
            const std::lock_guard lock{mutex_};
            if (in_hand_ == 0) return std::nullopt;
            --in_hand_;
            return *in_use_.insert(++last_).first;
        }
        void give_back(token slot) noexcept override {
            const std::lock_guard lock{mutex_};
            insist(in_use_.erase(slot) == 1, "a shared slot is given back once");
            ++in_hand_;
        }

    private:
        void serve(listener& gate) {
            for (;; gate.slots_arrived()) {
                std::unique_lock lock{mutex_};
                changed_.wait(lock, [this] { return is_ending_ || in_hand_ < wanted_; });
                if (is_ending_) return;
                in_hand_ = wanted_;
            }
        }

        std::mutex mutex_;
        std::condition_variable changed_;
        std::size_t wanted_ = 0;
        std::size_t in_hand_ = 0;
        std::set<token> in_use_;
        token last_ = 0;
        bool is_ending_ = false;
        std::thread server_;
    };
};

}  // namespace stress
