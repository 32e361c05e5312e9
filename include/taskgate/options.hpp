#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include <taskgate/detail/arena_ref.hpp>
#include <taskgate/quantities.hpp>

namespace taskgate {

class gate;
class observer;
class shared_limit;

/// In any window of length `per`, at most `starts` attempts begin, and their costs add up to at
/// most `cost`.
struct rate_limit {
    bound starts{};
    duration per = std::chrono::seconds{1};
    bound cost{};
};

/// For a gate that has threads of its own, as a pool has.
struct thread_options {
    /// For debuggers. Linux keeps 15 bytes.
    std::string name = "taskgate";
    /// In bytes. By default at least 8 MiB.
    std::optional<bound> stack_size{};
    /// Each thread calls these before its first task and after its last.
    std::function<void()> on_start{};
    std::function<void()> on_exit{};
};

struct gate_options {
    /// Tasks and permits at once.
    bound concurrency{};
    /// Callers from outside block while this many tasks wait that cannot start yet.
    bound max_pending{};
    /// The sum of the running tasks' weights.
    bound capacity{};
    /// Running tasks of one key.
    bound per_key{};
    /// `max_pending` and `rate` for each key.
    bound per_key_pending{};
    rate_limit per_key_rate{};
    rate_limit rate{};
    /// Among equal priorities, the next slot goes to the waiting key that runs the fewest tasks.
    bool fair = false;
    /// Waiting this long raises a task's priority by one.
    duration ageing = std::chrono::milliseconds{100};
    /// The gate finds its own limit, from 1 to `concurrency`.
    bool adaptive = false;
    /// Each task also counts against this gate and its ancestors, and runs on their threads.
    const gate* parent = nullptr;
    /// Threads that work for this gate. By default 1024 if `concurrency` is unlimited, else as many
    /// as it takes.
    std::optional<bound> max_threads{};
    /// Run tasks on `concurrency` threads that serve no other gate, and end with this one.
    std::optional<thread_options> threads{};
    /// A `tbb::task_arena*`: run tasks on its workers. It must outlive the gate.
    detail::arena_ref arena{};
    /// For observers and error messages.
    std::string name{};
    /// Hears what no future can carry. The default writes to stderr.
    std::function<void(std::exception_ptr)> on_error{};
    std::shared_ptr<taskgate::observer> observer{};
    std::shared_ptr<shared_limit> shared{};
};

struct retry_options {
    /// In all, the first included.
    bound attempts = 1;
    /// The n-th retry waits between half and all of `backoff` * 2^n, so at least `backoff`.
    duration backoff = std::chrono::milliseconds{100};
    /// Is this failure worth another attempt? By default all are.
    std::function<bool(std::exception_ptr)> when{};
    /// No retry waits longer, unless `backoff` itself is.
    duration max_backoff = std::chrono::minutes{1};
};

struct task_options {
    /// Higher goes first.
    int priority = 0;
    /// Units of the gate's `capacity`.
    bound weight = 1;
    /// Units of a rate's `cost`, for each attempt.
    bound cost = 1;
    task_key key{};
    /// Cancels the task while it waits, and asks it to stop while it runs.
    std::stop_token stop{};
    /// Else the task settles with `expired`.
    duration start_within{};
    /// Each attempt is asked to stop after this long.
    duration timeout{};
    retry_options retry{};
    /// For observers.
    std::string name{};
};

struct stream_options {
    /// Items read and not yet consumed. By default twice the concurrency, and at least 64.
    std::optional<bound> window{};
    /// Results come in input order, or else as they finish.
    bool ordered = true;
    /// The sum of the weights of the items in the window. One item always fits.
    bound max_weight{};
};

/// Options that differ from item to item. Both are called on the thread that reads the input.
template <class Item>
struct item_options {
    std::function<task_key(const Item&)> key_of{};
    std::function<bound(const Item&)> weight_of{};
};

}  // namespace taskgate
