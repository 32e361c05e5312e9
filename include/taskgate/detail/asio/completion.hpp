#pragma once

// The arguments with which a result reaches a completion handler.

#include <concepts>
#include <exception>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace taskgate::detail {

/// Asio passes a value even with an error, so there must be one that stands for none.
template <class T>
struct completion {
    using object = std::conditional_t<std::is_reference_v<T>,
                                      std::reference_wrapper<std::remove_reference_t<T>>, T>;
    using value = std::conditional_t<std::default_initializable<T>, T, std::optional<object>>;
    using signature = void(std::exception_ptr, value);

    template <class Handler, class Get>
    static void call(Handler& handler, Get get) {
        std::exception_ptr error;
        std::optional<value> result;
        try {
            result.emplace(get());
        } catch (...) {
            error = std::current_exception();
        }
        std::move(handler)(std::move(error), result ? std::move(*result) : value{});
    }
};

template <>
struct completion<void> {
    using signature = void(std::exception_ptr);

    template <class Handler, class Get>
    static void call(Handler& handler, Get get) {
        std::exception_ptr error;
        try {
            get();
        } catch (...) {
            error = std::current_exception();
        }
        std::move(handler)(std::move(error));
    }
};

}  // namespace taskgate::detail
