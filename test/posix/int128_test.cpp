// The 128-bit integer that Windows gets, against this compiler's own.

#include <cstdint>
#include <limits>
#include <vector>

#include <doctest/doctest.h>

#include "platform/int128.hpp"

namespace {

/// All 128 bits of each result, as far as the type's own operations can show them.
template <class Wide>
std::vector<std::uint64_t> results(std::int64_t a, std::uint64_t b, std::int64_t c) {
    std::vector<std::uint64_t> all;
    Wide total = c;
    total += b;
    total -= a;
    for (const Wide value : {total, -total, Wide{a} * b, Wide{a} * c - b, (Wide{b} + b) * (c / 4),
                             Wide{a} << (b % 64), Wide{a} * c / (b | 1)}) {
        all.push_back(static_cast<std::uint64_t>(value));
        all.push_back(value == total);
        // The high word, by bisection.
        Wide below = (Wide{value < 0 ? std::numeric_limits<std::int64_t>::min() : 0} << 63) << 1;
        for (std::uint64_t bit = 63; bit-- > 0;) {
            const Wide next = below + (((Wide{1} << bit) << 63) << 1);
            all.push_back(next <= value);
            if (next <= value) below = next;
        }
    }
    return all;
}

}  // namespace

TEST_CASE("an integer of two words computes what the compiler's does") {
    using taskgate::detail::int128, taskgate::detail::two_word_int;
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
    const std::vector<std::int64_t> edges{
        0, 1, -1, 63, 0xffff'ffff, 0x1'0000'0000, -0x1234'5678'9abc'def1, most, -most - 1};
    for (const std::int64_t a : edges) {
        for (const std::int64_t bits : edges) {
            const auto b = static_cast<std::uint64_t>(bits);
            INFO(a, " ", b);
            CHECK(static_cast<double>(two_word_int{a} * b) ==
                  doctest::Approx(static_cast<double>(int128{a} * b)).epsilon(1e-15));
            for (const std::int64_t c : edges) {
                CHECK(results<two_word_int>(a, b, c) == results<int128>(a, b, c));
            }
        }
    }
}
