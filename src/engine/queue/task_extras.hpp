#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include <taskgate/detail/task.hpp>
#include <taskgate/options.hpp>
#include <taskgate/shared_limit.hpp>

#include "../limits/scope.hpp"

namespace taskgate::detail {

struct gate_node;
struct key_queue;
struct key_request;
struct task_locals;

/// Cancels a task when its `.stop` token says so.
struct stop_watch : pooled {
    struct on_stop {
        bool (*cancel)(gate_state&, task&) noexcept;
        gate_state* gate;
        task* work;
        void operator()() const noexcept { cancel(*gate, *work); }
    };

    std::stop_token token;
    std::optional<std::stop_callback<on_stop>> callback;
};

struct retry_plan : pooled {
    /// How long to wait after attempt number `failed`. `seed` picks the jitter.
    [[nodiscard]] nanoseconds delay_after(std::uint64_t failed, std::uint32_t seed) const noexcept;

    retry_options options;
    std::stop_source next_stop{std::nostopstate};
};

/// A slot of a shared limit, lent by a waiting task in another tree of gates that has the same
/// limit. The lender keeps a weak pointer, and may lend again once this has gone.
struct lent_shared_slot {
    shared_limit::token slot = 0;
};

/// What a task counts against: its gate and its key there, and through them their ancestors.
struct claim {
    gate_node* gate = nullptr;
    key_queue* key = nullptr;
    demand asked{};
};

/// A second block for all that a plain task does without: options, a stop token, `task_local`
/// values, an observer, a shared limit or a child gate. Its list hook is for
/// `gate_state::rejected`.
struct task_extras : list_node, heap_node<int128>, heap_node<nanoseconds>, pooled {
    /// `options` may be null. `deadline` is when its `start_within` ends.
    task_extras(gate_node& gate, const task_options* options, task_traits traits,
                nanoseconds deadline);
    task_extras(const task_extras&) = delete;
    task_extras& operator=(const task_extras&) = delete;
    ~task_extras();

    /// Its place in the queue: lower starts sooner.
    int128& rank() noexcept { return heap_node<int128>::key; }
    [[nodiscard]] int128 rank() const noexcept { return heap_node<int128>::key; }
    /// When it expires, times out or ends its backoff, depending on its state.
    nanoseconds& due() noexcept { return heap_node<nanoseconds>::key; }

    [[nodiscard]] bool may_retry() const noexcept {
        return retry && attempt < retry->options.attempts.value();
    }

    task* work = nullptr;
    detail::claim claim;
    int priority = 0;
    /// It was cancelled on its way in, and the inbox stays closed until it has arrived.
    bool closes_inbox = false;
    /// It is on its way in, and already counts against `per_key_pending`.
    bool reserves_key_place = false;
    /// Until `claim.key` is set.
    key_request* requested_key = nullptr;

    nanoseconds start_by = never;
    nanoseconds timeout = never;
    nanoseconds timeout_at = never;
    std::uint64_t attempt = 0;
    std::unique_ptr<retry_plan> retry;

    /// Asks the running attempt to stop.
    std::stop_source stop{std::nostopstate};
    std::unique_ptr<stop_watch> watch;
    /// For its next attempt.
    std::shared_ptr<const lent_shared_slot> lent_slot;
    /// The task owns a reference, which it drops with its callable.
    const task_locals* locals = nullptr;
    /// While it runs and waits: its slot of the shared limit, if that is on loan.
    std::weak_ptr<const lent_shared_slot> slot_on_loan;

    // For the observer. An `id` of 0 means that there is none.
    std::string name;
    std::uint64_t id = 0;
    nanoseconds queued_at = 0;
    nanoseconds started_at = 0;
};

[[nodiscard]] inline nanoseconds start_by(const task& work) noexcept {
    return work.extras != nullptr ? work.extras->start_by : never;
}

/// It is to be asked to stop after its timeout.
[[nodiscard]] inline bool has_timed_stop(const task& work) noexcept {
    return work.extras != nullptr && work.extras->timeout != never && work.traits.takes_stop;
}

[[nodiscard]] inline bool needs_timer(const task& work) noexcept {
    return work.extras != nullptr &&
           (work.extras->start_by != never || work.extras->retry || has_timed_stop(work));
}

[[nodiscard]] inline bool has_lent_slot(const task* work) noexcept {
    return work != nullptr && work->extras != nullptr && work->extras->lent_slot;
}

/// A token's callbacks run one by one, so this task's may be yet to come.
[[nodiscard]] inline bool has_stop_request(const task& work) noexcept {
    const task_extras* extras = work.extras;
    return extras != nullptr && extras->watch && extras->watch->token.stop_requested();
}

}  // namespace taskgate::detail
