#pragma once

// The text that observers write. None of it depends on the locale.

#include <string>
#include <string_view>

#include <taskgate/observers.hpp>

namespace taskgate::detail {

/// `printable(text)` as a string literal, which JSON and Prometheus spell alike.
[[nodiscard]] std::string literal(std::string_view text);

/// The shortest spelling that reads back as `value`.
[[nodiscard]] std::string shortest(double value);
[[nodiscard]] std::string with_decimals(double value, int decimals);

[[nodiscard]] std::string name_of(outcome result);

}  // namespace taskgate::detail
