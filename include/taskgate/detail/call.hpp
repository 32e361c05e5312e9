#pragma once

// How a callable and its arguments are stored and called.

#include <concepts>
#include <cstddef>
#include <functional>
#include <stop_token>
#include <tuple>
#include <type_traits>
#include <utility>

#include <taskgate/detail/engine.hpp>

namespace taskgate::detail {

// Not `std::is_constructible_v`, whose failure clang 22 reports as a second error, in this header.
template <class T>
concept storable = requires { static_cast<std::decay_t<T>>(std::declval<T>()); };

/// The plain arguments are tried first, so default arguments and generic lambdas keep their
/// meaning.
template <class Fn, class... Args>
concept invocable_with_optional_stop =
    std::is_invocable_v<Fn, Args...> || std::is_invocable_v<Fn, std::stop_token, Args...>;

/// `Fn` can be stored with `Args` and called with them, or with a stop token before them.
template <class Fn, class... Args>
concept callable_with = (storable<Fn> && ... && storable<Args>) &&
                        invocable_with_optional_stop<std::decay_t<Fn>, std::decay_t<Args>...>;

// Constrained, because clang works out a verb's return type before it checks the verb's constraint.
template <class Fn, class... Args>
    requires invocable_with_optional_stop<Fn, Args...>
decltype(auto) invoke_with_optional_stop([[maybe_unused]] const std::stop_source* stop, Fn&& fn,
                                         Args&&... args) {
    if constexpr (std::is_invocable_v<Fn, Args...>) {
        return std::invoke(std::forward<Fn>(fn), std::forward<Args>(args)...);
    } else {
        return std::invoke(std::forward<Fn>(fn), stop->get_token(), std::forward<Args>(args)...);
    }
}

template <class Fn, class... Args>
using returned_t =
    decltype(invoke_with_optional_stop(nullptr, std::declval<Fn>(), std::declval<Args>()...));

/// A future holds an lvalue reference as such, and anything else by value.
template <class T>
using future_value_t = std::conditional_t<std::is_lvalue_reference_v<T>, T, std::remove_cvref_t<T>>;

template <class Fn, class... Args>
using result_t = future_value_t<returned_t<std::decay_t<Fn>, std::decay_t<Args>...>>;

/// Containers claim to be copyable whatever they hold, so this looks inside them. `Outer` are those
/// it is inside already, since a tree holds itself.
template <class T, class... Outer>
constexpr bool is_copyable() {
    if constexpr (!std::is_copy_constructible_v<T> || std::is_trivially_copy_constructible_v<T> ||
                  (std::is_same_v<T, Outer> || ...)) {
        return std::is_copy_constructible_v<T>;
    } else if constexpr (requires { requires std::is_object_v<typename T::value_type>; }) {
        return is_copyable<std::remove_cv_t<typename T::value_type>, T, Outer...>();
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
        return []<std::size_t... I>(std::index_sequence<I...>) {
            return (is_copyable<std::remove_cv_t<std::tuple_element_t<I, T>>, T, Outer...>() &&
                    ...);
        }(std::make_index_sequence<std::tuple_size_v<T>>{});
    } else {
        return true;
    }
}

template <class Fn>
inline constexpr bool is_move_only_function = false;
#ifdef __cpp_lib_move_only_function
template <class... Signature>
inline constexpr bool is_move_only_function<std::move_only_function<Signature...>> = true;
#endif

template <class Fn>
void require_not_empty([[maybe_unused]] const Fn& fn) {
    if constexpr (std::is_pointer_v<Fn> || std::is_member_pointer_v<Fn> ||
                  is_move_only_function<Fn> || requires { fn.target_type(); }) {
        if (!fn) throw_empty_callable();
    }
}

template <bool MayRetry, class Fn, class... Args>
concept retryable = MayRetry && invocable_with_optional_stop<Fn&, Args...>;

/// A callable with its arguments. Only if `MayRetry` is code to copy them compiled.
template <bool MayRetry, class Fn, class... Args>
class stored_call {
    static constexpr bool can_repeat() {
        if constexpr (retryable<MayRetry, Fn, Args...>) {
            return (is_copyable<Args>() && ...) &&
                   std::is_same_v<returned_t<Fn&, Args...>, returned_t<Fn, Args...>>;
        } else {
            return false;
        }
    }

public:
    static constexpr bool takes_stop = !std::is_invocable_v<Fn, Args...>;
    static constexpr bool repeatable = can_repeat();

    template <class GivenFn, class... Given>
    stored_call(std::in_place_t /*tag*/, GivenFn&& fn, Given&&... args)
        : fn_(std::forward<GivenFn>(fn)), args_(std::forward<Given>(args)...) {}

    decltype(auto) operator()(const std::stop_source* stop, [[maybe_unused]] bool last) {
        return std::apply(
            [&](Args&... args) -> future_value_t<returned_t<Fn, Args...>> {
                if constexpr (repeatable) {
                    if (!last) return invoke_with_optional_stop(stop, fn_, Args(args)...);
                }
                return invoke_with_optional_stop(stop, std::move(fn_), std::move(args)...);
            },
            args_);
    }

private:
    Fn fn_;
    [[no_unique_address]] std::tuple<Args...> args_;
};

/// Joins a call to the place where its result goes.
template <class Result, class Call, bool InGroup>
class call_task final : public Result {
public:
    static constexpr task_traits kind{
        .has_future = Result::kind.has_future,
        .destruction_runs_user_code = Result::kind.destruction_runs_user_code,
        .settling_runs_user_code = Result::kind.settling_runs_user_code,
        .dropping_runs_user_code = !std::is_trivially_destructible_v<Call>,
        .takes_stop = Call::takes_stop,
        .repeatable = Call::repeatable,
        .in_group = InGroup,
    };

    template <class... Parts>
    explicit call_task(std::in_place_t tag, Parts&&... parts)
        : call_(tag, std::forward<Parts>(parts)...) {}
    ~call_task() override {}  // NOLINT(modernize-use-equals-default): the union forbids it

    void run(const std::stop_source* stop, bool last) override {
        this->value_.fill([&]() -> decltype(auto) { return call_(stop, last); });
    }
    void drop_callable() noexcept override { call_.~Call(); }

    membership* member() noexcept override {
        if constexpr (InGroup) {
            return &membership_;
        } else {
            return nullptr;
        }
    }

private:
    struct no_membership {};

    [[no_unique_address]] std::conditional_t<InGroup, membership, no_membership> membership_;
    union {  // so that it can end before the task does
        Call call_;
    };
};

}  // namespace taskgate::detail
