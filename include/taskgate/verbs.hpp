#pragma once

// The verbs, written once for gates, groups and their views. Each takes any callable with its
// arguments, stored as `std::async` stores them. A leading `std::stop_token` parameter is filled
// in.

#include <cstddef>
#include <future>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <taskgate/detail/batch.hpp>
#include <taskgate/detail/call.hpp>
#include <taskgate/detail/engine.hpp>
#include <taskgate/detail/std_future_state.hpp>
#include <taskgate/future.hpp>
#include <taskgate/permit.hpp>
#include <taskgate/stream.hpp>

namespace taskgate::detail {

template <class Fn, class... Args>
concept mismatch = !callable_with<Fn, Args...>;

template <class Fn, class Range>
concept item_mismatch = !callable_with_items_of<Fn, Range>;

template <class Fn, class Range>
concept streamable = callable_with_items_of<Fn, Range> && !std::is_void_v<item_result_t<Range, Fn>>;

template <class Self, bool MayRetry>
class gate_verbs;

/// The verbs for single tasks. `Self::route()` says where they go.
template <class Self, bool MayRetry, bool InGroup>
class task_verbs {
public:
    /// Runs `fn(args...)` when the gate allows it.
    template <class Fn, class... Args>
        requires callable_with<Fn, Args...>
    auto submit(Fn&& fn, Args&&... args) const -> std::future<result_t<Fn, Args...>> {
        return start<std_future_state<result_t<Fn, Args...>>, if_full::block>(
            std::forward<Fn>(fn), std::forward<Args>(args)...);
    }

    /// The same as `submit`.
    template <class Fn, class... Args>
        requires callable_with<Fn, Args...>
    auto operator()(Fn&& fn, Args&&... args) const -> std::future<result_t<Fn, Args...>> {
        return submit(std::forward<Fn>(fn), std::forward<Args>(args)...);
    }

    /// As `submit`, with a future that is lighter, can cancel, and can be awaited.
    template <class Fn, class... Args>
        requires callable_with<Fn, Args...>
    auto spawn(Fn&& fn, Args&&... args) const -> future<result_t<Fn, Args...>> {
        return start<future_state<result_t<Fn, Args...>>, if_full::block>(
            std::forward<Fn>(fn), std::forward<Args>(args)...);
    }

    /// As `submit`, with no result. A failure goes to the group, or else to `on_error`.
    template <class Fn, class... Args>
        requires callable_with<Fn, Args...>
    void post(Fn&& fn, Args&&... args) const {
        start<no_result, if_full::block>(std::forward<Fn>(fn), std::forward<Args>(args)...);
    }

    /// Empty if the queue is full. Then nothing has been moved from.
    template <class Fn, class... Args>
        requires callable_with<Fn, Args...>
    auto try_submit(Fn&& fn, Args&&... args) const
        -> std::optional<std::future<result_t<Fn, Args...>>> {
        return if_valid(start<std_future_state<result_t<Fn, Args...>>, if_full::refuse>(
            std::forward<Fn>(fn), std::forward<Args>(args)...));
    }

    template <class Fn, class... Args>
        requires callable_with<Fn, Args...>
    auto try_spawn(Fn&& fn, Args&&... args) const -> std::optional<future<result_t<Fn, Args...>>> {
        return if_valid(start<future_state<result_t<Fn, Args...>>, if_full::refuse>(
            std::forward<Fn>(fn), std::forward<Args>(args)...));
    }

    template <class Fn, class... Args>
        requires callable_with<Fn, Args...>
    bool try_post(Fn&& fn, Args&&... args) const {
        return start<no_result, if_full::refuse>(std::forward<Fn>(fn), std::forward<Args>(args)...);
    }

    // Compilers quote these lines, which makes for a short error.
    // clang-format off
    template <class Fn, class... Args> requires mismatch<Fn, Args...>
    void submit(Fn&&, Args&&...) const = delete;  // taskgate: the callable does not match its arguments (pass references with std::ref, move-only values with std::move)
    template <class Fn, class... Args> requires mismatch<Fn, Args...>
    void operator()(Fn&&, Args&&...) const = delete;  // taskgate: the callable does not match its arguments (pass references with std::ref, move-only values with std::move)
    template <class Fn, class... Args> requires mismatch<Fn, Args...>
    void spawn(Fn&&, Args&&...) const = delete;  // taskgate: the callable does not match its arguments (pass references with std::ref, move-only values with std::move)
    template <class Fn, class... Args> requires mismatch<Fn, Args...>
    void post(Fn&&, Args&&...) const = delete;  // taskgate: the callable does not match its arguments (pass references with std::ref, move-only values with std::move)
    template <class Fn, class... Args> requires mismatch<Fn, Args...>
    void try_submit(Fn&&, Args&&...) const = delete;  // taskgate: the callable does not match its arguments (pass references with std::ref, move-only values with std::move)
    template <class Fn, class... Args> requires mismatch<Fn, Args...>
    void try_spawn(Fn&&, Args&&...) const = delete;  // taskgate: the callable does not match its arguments (pass references with std::ref, move-only values with std::move)
    template <class Fn, class... Args> requires mismatch<Fn, Args...>
    void try_post(Fn&&, Args&&...) const = delete;  // taskgate: the callable does not match its arguments (pass references with std::ref, move-only values with std::move)
    // clang-format on

protected:
    [[nodiscard]] route destination() const noexcept {
        return static_cast<const Self&>(*this).route();
    }

private:
    friend Self;
    friend gate_verbs<Self, MayRetry>;
    task_verbs() = default;

    template <class Future>
    static std::optional<Future> if_valid(Future&& result) noexcept {
        if (!result.valid()) return std::nullopt;
        return std::forward<Future>(result);
    }

    template <class Result, if_full Choice, class Fn, class... Args>
    auto start(Fn&& fn, Args&&... args) const {
        using call = stored_call<MayRetry, std::decay_t<Fn>, std::decay_t<Args>...>;
        using task_type = call_task<Result, call, InGroup>;
        require_not_empty(fn);
        const route to = destination();
        submission way_in{to, task_type::kind, Choice};
        if constexpr (Choice == if_full::refuse) {
            if (!way_in) return decltype(std::declval<Result&>().claim()){};
        }
        return way_in.send(
            *new task_type(std::in_place, std::forward<Fn>(fn), std::forward<Args>(args)...));
    }
};

/// All the verbs of a gate. Those for ranges call `fn(item)` or `fn(item, index)`, from several
/// threads at once, and are safe to use inside a task.
template <class Self, bool MayRetry>
class gate_verbs : public task_verbs<Self, MayRetry, false> {
    friend Self;
    gate_verbs() = default;

    template <class Range, class Fn>
    using batch_for = batch<MayRetry, Range, std::remove_reference_t<Fn>>;

public:
    /// Runs every item. At the first failure it cancels the rest, waits, and throws it.
    template <class Range, callable_with_items_of<Range> Fn>
    void for_each(Range&& range, Fn&& fn, item_options_for<Range> per_item = {}) const {
        batch_for<Range, Fn> items{this->destination(), range, fn, std::move(per_item),
                                   group_kind::batch};
        run_each(items);
    }

    /// As `for_each`, and returns a vector of the results in input order.
    template <class Range, callable_with_items_of<Range> Fn>
    auto map(Range&& range, Fn&& fn, item_options_for<Range> per_item = {}) const {
        if constexpr (std::is_void_v<item_result_t<Range, Fn>>) {
            for_each(std::forward<Range>(range), fn, std::move(per_item));
        } else {
            std::size_t expected = 0;
            if constexpr (std::ranges::sized_range<Range>) {
                expected = static_cast<std::size_t>(std::ranges::size(range));
            }
            batch_for<Range, Fn> items{this->destination(), range, fn, std::move(per_item),
                                       group_kind::keeping};
            return gather_each(items, expected);
        }
    }

    /// Runs every item whatever fails, and returns their ready futures in input order.
    template <class Range, callable_with_items_of<Range> Fn>
    auto map_settled(Range&& range, Fn&& fn, item_options_for<Range> per_item = {}) const {
        batch_for<Range, Fn> items{this->destination(), range, fn, std::move(per_item),
                                   group_kind::tolerant};
        return settle_each(items);
    }

    /// As `map`, lazily and in bounded memory. The stream owns `fn`, and `range` if it is an
    /// rvalue.
    template <class Range, class Fn>
        requires streamable<std::decay_t<Fn>, Range>
    [[nodiscard]] auto stream(Range&& range, Fn&& fn, const stream_options& options = {},
                              item_options_for<Range> per_item = {}) const {
        using result = item_result_t<Range, std::decay_t<Fn>>;
        return result_stream<result>{
            std::make_unique<range_source<MayRetry, Range, std::decay_t<Fn>>>(
                this->destination(), std::forward<Range>(range), std::forward<Fn>(fn), options,
                std::move(per_item))};
    }

    /// Waits for a slot, in the same queue as tasks.
    [[nodiscard]] permit acquire() const { return acquire_permit(this->destination()); }
    [[nodiscard]] std::optional<permit> try_acquire() const {
        return try_acquire_for(std::chrono::seconds{0});
    }
    [[nodiscard]] std::optional<permit> try_acquire_for(duration patience) const {
        return try_acquire_permit(this->destination(), patience);
    }
    /// As `acquire`, without blocking. Destroying the future withdraws the request.
    [[nodiscard]] future<permit> async_acquire() const {
        return request_permit(this->destination());
    }

    // clang-format off
    template <class Range, item_mismatch<Range> Fn>
    void for_each(Range&&, Fn&&) const = delete;  // taskgate: needs an input range and a callable that takes (item) or (item, index)
    template <class Range, item_mismatch<Range> Fn>
    void map(Range&&, Fn&&) const = delete;  // taskgate: needs an input range and a callable that takes (item) or (item, index)
    template <class Range, item_mismatch<Range> Fn>
    void map_settled(Range&&, Fn&&) const = delete;  // taskgate: needs an input range and a callable that takes (item) or (item, index)
    template <class Range, class Fn> requires (!streamable<std::decay_t<Fn>, Range>)
    void stream(Range&&, Fn&&, const stream_options& = {}) const = delete;  // taskgate: needs an input range and a callable that takes (item) or (item, index) and returns a value (else use for_each)
    // clang-format on
};

}  // namespace taskgate::detail
