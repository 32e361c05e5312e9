#pragma once

#include <cstdint>
#include <exception>
#include <stop_token>

#include <taskgate/detail/blocks.hpp>
#include <taskgate/detail/compiler.hpp>

namespace taskgate::detail {

class task;
struct gate_state;
struct group_state;
struct task_extras;

/// A hook for the engine's intrusive lists.
struct list_node {
    list_node* next = nullptr;
    list_node* previous = nullptr;
};

/// Ties a task to its group.
struct membership : list_node {
    group_state* group = nullptr;
    task* owner = nullptr;
};

/// docs/design.md draws the changes between these.
enum class task_state : std::uint8_t {
    arriving,
    queued,
    running,
    in_backoff,
    rejected,
    discarding,
    settling,
    finished
};

/// Why a task settles without running, or why a running one was asked to stop.
enum class rejection : std::uint8_t {
    none,
    cancelled,
    cleared,
    expired,
    closed,
    deadlock,
    unreachable
};

/// What the engine must know of a task's type.
struct task_traits {
    bool has_future : 1 = false;
    /// Of the result, which falls to the engine if the future has gone.
    bool destruction_runs_user_code : 1 = false;
    bool settling_runs_user_code : 1 = false;
    /// Of the callable and its arguments.
    bool dropping_runs_user_code : 1 = false;
    bool takes_stop : 1 = false;
    bool repeatable : 1 = false;
    bool in_group : 1 = false;
    bool is_permit : 1 = false;
};

/// A callable, the place for its result and the engine's hooks, all in one block. The engine calls
/// `run` once per attempt, then `drop_callable` once, then `settle` once.
class task : public list_node, public pooled {
public:
    task() = default;
    task(const task&) = delete;
    task& operator=(const task&) = delete;
    virtual ~task() = default;

    /// Keeps the value, or throws. `stop` is set if the task takes one. Arguments are moved only
    /// into the `last` attempt.
    virtual void run(const std::stop_source* stop, bool last) = 0;
    virtual void drop_callable() noexcept = 0;
    /// Makes the future ready with `error`, or else the value. False if the future now owns the
    /// task.
    [[nodiscard]] virtual bool settle(std::exception_ptr& /*error*/) noexcept { return true; }
    /// Settles the task and ends the engine's ownership.
    void deliver(std::exception_ptr error) noexcept {
        if (!traits.has_future || settle(error)) delete this;
    }
    virtual membership* member() noexcept { return nullptr; }

    /// Null for a plain task, which so pays for no option.
    task_extras* extras = nullptr;
    /// When it joined the queue.
    std::int64_t stamp = 0;
    task_traits traits{};
    // Once the task is submitted, its scheduler's lock guards these.
    task_state state = task_state::arriving;
    rejection rejected = rejection::none;
};

}  // namespace taskgate::detail
