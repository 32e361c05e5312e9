#pragma once

#include <compare>
#include <concepts>
#include <cstdint>

namespace taskgate::detail {

/// A signed 128-bit integer for compilers that have none, with the operations that the library
/// uses. It wraps on overflow.
class two_word_int {
public:
    constexpr two_word_int() noexcept = default;
    template <std::integral T>
    constexpr two_word_int(T value) noexcept : low_{static_cast<std::uint64_t>(value)} {
        if constexpr (std::signed_integral<T>) high_ = value < 0 ? ~std::uint64_t{0} : 0;
    }

    template <std::integral T>
        requires(!std::same_as<T, bool>)
    constexpr explicit operator T() const noexcept {
        return static_cast<T>(low_);
    }
    constexpr explicit operator double() const noexcept {
        const two_word_int size = magnitude();
        const double sum =
            static_cast<double>(size.high_) * 0x1p64 + static_cast<double>(size.low_);
        return *this < 0 ? -sum : sum;
    }

    friend constexpr bool operator==(two_word_int, two_word_int) noexcept = default;
    friend constexpr std::strong_ordering operator<=>(two_word_int a, two_word_int b) noexcept {
        if (a.high_ == b.high_) return a.low_ <=> b.low_;
        return static_cast<std::int64_t>(a.high_) <=> static_cast<std::int64_t>(b.high_);
    }

    friend constexpr two_word_int operator+(two_word_int a, two_word_int b) noexcept {
        const std::uint64_t low = a.low_ + b.low_;
        return from_words(a.high_ + b.high_ + (low < a.low_ ? 1 : 0), low);
    }
    friend constexpr two_word_int operator-(two_word_int a, two_word_int b) noexcept {
        return from_words(a.high_ - b.high_ - (a.low_ < b.low_ ? 1 : 0), a.low_ - b.low_);
    }
    friend constexpr two_word_int operator*(two_word_int a, two_word_int b) noexcept {
        // The low words are multiplied by halves, so that no product overflows.
        const std::uint64_t a0 = a.low_ & 0xffff'ffff;
        const std::uint64_t a1 = a.low_ >> 32;
        const std::uint64_t b0 = b.low_ & 0xffff'ffff;
        const std::uint64_t b1 = b.low_ >> 32;
        return from_words(a.high_ * b.low_ + a.low_ * b.high_ + a1 * b1, a0 * b0) +
               ((two_word_int{a0 * b1} + a1 * b0) << 32);
    }
    /// Rounds towards zero.
    friend constexpr two_word_int operator/(two_word_int a, std::uint64_t divisor) noexcept {
        const two_word_int size = a.magnitude();
        two_word_int quotient = size.high_ / divisor;
        two_word_int rest = size.high_ % divisor;
        for (int bit = 63; bit >= 0; --bit) {
            rest = (rest << 1) + (size.low_ >> bit & 1);
            const bool fits = rest >= divisor;
            if (fits) rest -= divisor;
            quotient = (quotient << 1) + fits;
        }
        return a < 0 ? -quotient : quotient;
    }
    /// `bits` is less than 64.
    friend constexpr two_word_int operator<<(two_word_int a, std::uint64_t bits) noexcept {
        return from_words(a.high_ << bits | a.low_ >> 1 >> (63 - bits), a.low_ << bits);
    }

    constexpr two_word_int operator-() const noexcept { return 0 - *this; }
    constexpr two_word_int& operator+=(two_word_int more) noexcept { return *this = *this + more; }
    constexpr two_word_int& operator-=(two_word_int less) noexcept { return *this = *this - less; }

private:
    [[nodiscard]] constexpr two_word_int magnitude() const noexcept {
        return *this < 0 ? -*this : *this;
    }
    static constexpr two_word_int from_words(std::uint64_t high, std::uint64_t low) noexcept {
        two_word_int joined{low};
        joined.high_ = high;
        return joined;
    }

    std::uint64_t low_ = 0;
    std::uint64_t high_ = 0;
};

/// Holds any sum of weights, and any priority times any ageing. Every compiler for Windows takes
/// the class, so that any build there shows that it has what MSVC needs.
#if defined(__SIZEOF_INT128__) && !defined(_WIN32)
__extension__ using int128 = __int128;
#else
using int128 = two_word_int;
#endif

}  // namespace taskgate::detail
