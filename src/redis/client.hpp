#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include <taskgate/shared_limit.hpp>

#include "../platform/descriptors.hpp"
#include "../platform/io_thread.hpp"
#include "../runtime/steady_condition.hpp"
#include "account.hpp"
#include "session.hpp"

namespace taskgate::redis::detail {

struct timing {
    clock::duration lease;
    clock::duration give_up_after;
    clock::duration turn;
};

/// A process's presence in one limit. Gates only change their accounts, under `mutex_`. The courier
/// thread carries that to the server and brings grants back. The watchdog thread keeps deadlines:
/// it is apart because the courier blocks, and in name resolution for as long as the system likes.
class client final : public shared_limit, public std::enable_shared_from_this<client> {
public:
    /// Returns after the first attempt to reach the server, and throws if it was refused.
    [[nodiscard]] static std::shared_ptr<client> join(limit_record limit, const timing& times);

    ~client() override;

    [[nodiscard]] std::unique_ptr<link> attach(listener& gate) override;

private:
    class gate_link;
    using lock = std::unique_lock<std::mutex>;

    static constexpr clock::time_point awake = clock::time_point::min();

    struct member {
        account slots;
        listener* gate;  // null once the link is destroyed
        int calls_to_gate = 0;
        bool told_of_outage = false;
    };

    struct outage {
        clock::time_point began{};
        /// Null while this is no more than a dropped connection, which is usually mended at once.
        std::exception_ptr cause{};
        bool refused = false;
    };

    client(limit_record limit, const timing& times);
    void start();
    void leave(member& leaving);

    template <class Call>
    void tell(lock& held, member& whom, Call call);

    void run_courier();
    void serve(session& server, lock& held);
    void send_claim(session& server, lock& held, std::uint64_t number, member& sender);
    void sleep(session& server, lock& held, clock::time_point until);
    void note_failure(bool refused);
    void forget_departed();
    void wake_courier() noexcept;

    void run_watchdog();
    void watch(lock& held, member& watched, clock::time_point now);
    [[nodiscard]] clock::time_point give_up_time() const noexcept;
    void wake_watchdog() noexcept;

    const timing times_;
    const std::chrono::microseconds timeout_;
    const std::optional<fleet_rate> rate_;
    const taskgate::detail::platform::birthplace birthplace_;
    const taskgate::detail::platform::bell bell_;
    limit_record limit_;  // the courier's alone

    std::mutex mutex_;  // guards all below; never held during input, output or a call to a gate
    std::map<std::uint64_t, std::shared_ptr<member>> members_;  // only the courier erases
    std::uint64_t last_member_ = 0;
    std::uint64_t size_;
    std::optional<outage> outage_;
    bool contacted_ = false;
    bool stopping_ = false;
    bool watchdog_called_ = false;
    clock::time_point courier_alarm_ = awake;
    clock::time_point watchdog_alarm_ = clock::time_point::max();
    taskgate::detail::steady_condition watchdog_wake_;
    taskgate::detail::steady_condition progress_;

    std::thread courier_;
    std::thread watchdog_;
};

}  // namespace taskgate::redis::detail
