#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include <taskgate/options.hpp>
#include <taskgate/verbs.hpp>

namespace taskgate {

namespace detail {

/// Lets each task keep the one callable alive.
template <class Fn>
struct shared_callable {
    std::shared_ptr<Fn> fn;

    template <class... Args>
        requires std::invocable<Fn&, Args...>
    auto operator()(Args&&... args) const -> std::invoke_result_t<Fn&, Args...> {
        return std::invoke(*fn, std::forward<Args>(args)...);
    }
};

/// A gate whose last owner does not wait for it.
class shared_gate : public task_verbs<shared_gate, false, false> {
public:
    explicit shared_gate(gate_options&& options)
        : state_{open_gate(std::move(options)), abandon_gate} {}
    [[nodiscard]] detail::route route() const noexcept { return {state_.get()}; }

private:
    std::shared_ptr<gate_state> state_;
};

}  // namespace detail

/// A function with a gate of its own. Copies share both. Destroying the last one never blocks, and
/// its tasks still run.
template <class Fn>
class limited_function {
public:
    limited_function(Fn fn, gate_options options)
        : callable_{std::make_shared<Fn>(std::move(fn))}, gate_{std::move(options)} {
        detail::require_not_empty(*callable_.fn);
    }

    /// Submits a call, and returns its `std::future`.
    template <class... Args>
        requires detail::callable_with<detail::shared_callable<Fn>, Args...>
    auto operator()(Args&&... args) const {
        return gate_.submit(callable_, std::forward<Args>(args)...);
    }

    // clang-format off
    template <class... Args> requires detail::mismatch<detail::shared_callable<Fn>, Args...>
    void operator()(Args&&...) const = delete;  // taskgate: the callable does not match its arguments (pass references with std::ref, move-only values with std::move)
    // clang-format on

private:
    detail::shared_callable<Fn> callable_;
    detail::shared_gate gate_;
};

template <detail::storable Fn>
[[nodiscard]] limited_function<std::decay_t<Fn>> limit_function(Fn&& fn, gate_options options) {
    return {std::forward<Fn>(fn), std::move(options)};
}

template <detail::storable Fn>
[[nodiscard]] limited_function<std::decay_t<Fn>> limit_function(Fn&& fn, bound concurrency) {
    return {std::forward<Fn>(fn), gate_options{.concurrency = concurrency}};
}

}  // namespace taskgate
