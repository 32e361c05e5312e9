#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include <taskgate/shared_limit.hpp>

#include "../platform/io_thread.hpp"
#include "../platform/token_pool.hpp"

namespace taskgate::detail {

/// A process's share of make's job slots: the implicit one that make started it with, and one for
/// each byte that it has read. No slot is tied to a byte, so whichever task ends, a byte goes back
/// first and the implicit slot is the last to fall idle.
///
/// Gates return bytes themselves. One thread reads them, and deals slots to the gates in turn.
class job_slots final : public shared_limit, public std::enable_shared_from_this<job_slots> {
public:
    explicit job_slots(std::unique_ptr<platform::token_pool> tokens);
    ~job_slots() override;

    [[nodiscard]] std::unique_ptr<link> attach(listener& gate) override;

    [[nodiscard]] bool inherited() const noexcept { return birthplace_.inherited(); }
    /// The process is ending, perhaps with tasks still running: returns every byte, and reads no
    /// more.
    void surrender() noexcept;

private:
    class gate_link;
    using lock = std::unique_lock<std::mutex>;

    struct member {
        listener* gate;
        std::size_t wanted = 0;
        std::size_t in_hand = 0;
        std::size_t running = 0;

        [[nodiscard]] bool starved() const noexcept { return wanted > in_hand; }
    };
    using members = std::list<member>;

    void deal();
    void await_change(lock& held, bool needs_token);
    bool try_read_slot() noexcept;
    [[nodiscard]] bool has_spare() const noexcept { return assigned_ <= bytes_.size(); }
    [[nodiscard]] members::iterator first_starved() noexcept;
    void queue_last(members::iterator served) noexcept;
    void rebalance() noexcept;
    void return_bytes(std::size_t keep) noexcept;

    const platform::birthplace birthplace_;
    const std::unique_ptr<platform::token_pool> tokens_;

    std::mutex mutex_;  // guards all below; not held while waiting, or during a call to a gate
    members members_;   // the one that was served longest ago is first
    std::string bytes_;
    std::size_t assigned_ = 0;  // slots in hand or running
    token last_token_ = 0;
    const member* being_told_ = nullptr;
    bool awaits_token_ = false;
    std::condition_variable dealer_is_back_;  // from a gate, or from waiting for a token
    bool surrendered_ = false;
    bool stopping_ = false;

    std::thread dealer_;
};

}  // namespace taskgate::detail
