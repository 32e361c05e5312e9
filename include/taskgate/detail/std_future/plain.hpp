#pragma once

// A `std::future` from a plain `std::promise`, for any standard library. The gate cannot see who
// waits for it.

#include <exception>
#include <future>
#include <memory>
#include <type_traits>
#include <utility>

#include <taskgate/detail/blocks.hpp>
#include <taskgate/detail/future_base.hpp>
#include <taskgate/detail/result.hpp>

namespace taskgate::detail::plain {

template <class T>
class provider {
public:
    std::future<T> get_future() { return promise_.get_future(); }

    void set(result_slot<T>& value, std::exception_ptr& error) noexcept {
        if (error) {
            promise_.set_exception(std::exchange(error, nullptr));
        } else if constexpr (std::is_void_v<T>) {
            promise_.set_value();
        } else {
            promise_.set_value(value.take());
        }
    }

private:
    std::promise<T> promise_{std::allocator_arg, block_allocator<char>{}};
};

/// MSVC's promise makes a value at once if it can, and later assigns to it.
template <class T>
concept may_throw_when_moved =
    std::is_object_v<T> &&
    (!std::is_nothrow_move_constructible_v<T> ||
     (std::is_default_constructible_v<T> && !std::is_nothrow_move_assignable_v<T>));

/// A promise may move its value inside `std::call_once`, which on some systems stays locked after a
/// throw. A packaged task catches it in there.
template <may_throw_when_moved T>
class provider<T> {
public:
    std::future<T> get_future() { return hand_over_.get_future(); }
    void set(result_slot<T>& value, std::exception_ptr& error) noexcept {
        hand_over_(value, error);
    }

private:
    static T value_or_throw(result_slot<T>& value, std::exception_ptr& error) {
        if (error) std::rethrow_exception(std::exchange(error, nullptr));
        return value.take();
    }

    std::packaged_task<T(result_slot<T>&, std::exception_ptr&)> hand_over_{&value_or_throw};
};

template <class T>
class shared_state {
public:
    static constexpr bool publishing_moves_the_value = true;

    std::future<T> get_future(future_base& owner) {
        owner.abandon();  // the promise has a state of its own
        return provider_.get_future();
    }

    template <class Produce>
    void fill(Produce&& produce) {
        value_.fill(produce);
    }
    void publish(std::exception_ptr& error) noexcept { provider_.set(value_, error); }

private:
    [[no_unique_address]] result_slot<T> value_;
    provider<T> provider_;
};

}  // namespace taskgate::detail::plain
