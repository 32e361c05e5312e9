#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>
#include <system_error>

namespace taskgate::detail {

/// Empty unless all of `digits` is one number that fits in `Number`.
template <std::integral Number>
[[nodiscard]] std::optional<Number> parse_number(std::string_view digits, int base = 10) noexcept {
    Number value{};
    const auto [end, status] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (status != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
    return value;
}

}  // namespace taskgate::detail
