#pragma once

#include <stdexcept>
#include <string>

#include <taskgate/detail/compiler.hpp>
#include <taskgate/quantities.hpp>

namespace taskgate {

/// The base of everything that the gate itself reports about a task.
class TASKGATE_VISIBLE error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The task was cancelled before it could start.
class TASKGATE_VISIBLE cancelled : public error {
public:
    using error::error;
    cancelled() : error{"taskgate: the task was cancelled"} {}
};

/// The task could not start within `start_within`.
class TASKGATE_VISIBLE expired : public error {
public:
    using error::error;
    expired() : error{"taskgate: the task could not start within its start_within"} {}
};

/// An attempt threw after its `timeout`. What it threw is nested in this.
class TASKGATE_VISIBLE timed_out : public error {
public:
    using error::error;
    timed_out() : error{"taskgate: the task failed after its timeout"} {}
};

/// The gate takes no more work from outside.
class TASKGATE_VISIBLE closed : public error {
public:
    using error::error;
    closed() : error{"taskgate: the gate is closed"} {}
};

/// `max_pending` tasks wait already, and the caller is an Asio operation, which must not block.
class TASKGATE_VISIBLE queue_full : public error {
public:
    using error::error;
    queue_full() : error{"taskgate: the queue is full"} {}
};

/// Tasks wait for each other in a cycle. The message names its gates and keys.
class TASKGATE_VISIBLE deadlock : public error {
public:
    using error::error;
    deadlock() : error{"taskgate: deadlock: tasks wait for each other in a cycle"} {}
};

/// For a task to throw when a service tells it to come back later. Nothing of its key, or of its
/// gate if it has none, starts for that long.
class TASKGATE_VISIBLE throttled : public error {
public:
    explicit throttled(duration retry_after,
                       const std::string& what = "taskgate: the task was throttled")
        : error{what}, retry_after_{retry_after} {}

    [[nodiscard]] duration retry_after() const noexcept { return retry_after_; }

private:
    duration retry_after_;
};

}  // namespace taskgate
