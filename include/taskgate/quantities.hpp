#pragma once

// The small types that options are made of. Each converts from whatever users have at hand, so
// that a designated initialiser never narrows.

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace taskgate {

namespace detail {
template <class T>
concept integer = std::integral<T> && !std::same_as<T, bool>;

template <class T>
concept not_a_count = std::floating_point<T> || std::same_as<T, bool>;

/// The parentheses keep the `max` macro of <windows.h> away.
template <class T>
inline constexpr T largest = (std::numeric_limits<T>::max)();
}  // namespace detail

struct unlimited_t {
    explicit unlimited_t() = default;
    friend constexpr bool operator==(std::size_t count, unlimited_t /*unlimited*/) noexcept {
        return count == detail::largest<std::size_t>;
    }
};
inline constexpr unlimited_t unlimited{};

/// A count or `unlimited`. Whoever takes one checks its range, and so can name the field.
class bound {
public:
    static constexpr std::uint64_t none = detail::largest<std::uint64_t>;

    constexpr bound(unlimited_t /*unlimited*/ = unlimited) noexcept {}

    template <detail::integer T>
    constexpr bound(T count) noexcept
        : value_{count > 0 ? static_cast<std::uint64_t>(count) : 0},
          negative_{count != 0 && value_ == 0} {}

    template <detail::not_a_count T>
    bound(T) = delete;  // taskgate: a limit is an integer or taskgate::unlimited

    /// `none` when unlimited, 0 when negative.
    [[nodiscard]] constexpr std::uint64_t value() const noexcept { return value_; }
    [[nodiscard]] constexpr bool negative() const noexcept { return negative_; }

private:
    std::uint64_t value_ = none;
    bool negative_ = false;
};

/// Any `std::chrono::duration`, saturated to nanoseconds. The default is for ever.
class duration {
public:
    static constexpr std::int64_t for_ever = detail::largest<std::int64_t>;

    constexpr duration() noexcept = default;

    template <class Rep, class Period>
    constexpr duration(std::chrono::duration<Rep, Period> span) noexcept
        : nanoseconds_{
              saturate(static_cast<double>(span.count()) * (1e9 * Period::num) / Period::den)} {}

    /// -1 for any negative span, and for one that is not a number.
    [[nodiscard]] constexpr std::int64_t nanoseconds() const noexcept { return nanoseconds_; }

private:
    static constexpr std::int64_t saturate(double exact) noexcept {
        if (exact >= static_cast<double>(for_ever)) return for_ever;
        return exact >= 0 ? static_cast<std::int64_t>(exact) : -1;
    }

    std::int64_t nanoseconds_ = for_ever;
};

/// What `per_key` counts by: a string or an integer, copied. `1` and `"1"` differ, and `""` is a
/// key like any other. The default is no key.
class task_key {
public:
    task_key() = default;

    template <std::convertible_to<std::string_view> Text>
    task_key(const Text& text) : encoded_(1, 's') {
        if constexpr (std::is_pointer_v<Text>) {
            if (text == nullptr) throw std::invalid_argument{"taskgate: key is a null pointer"};
        }
        encoded_ += std::string_view{text};
    }

    template <detail::integer T>
    task_key(T number) : encoded_(1, 'i') {
        encoded_ += std::to_string(number);
    }

    /// Empty for no key; equal for equal keys.
    [[nodiscard]] const std::string& encoded() const noexcept { return encoded_; }

private:
    std::string encoded_;
};

}  // namespace taskgate
