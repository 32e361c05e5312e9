#pragma once

// Reading the words and numbers of URLs and replies, and quoting them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <taskgate/printable.hpp>

#include "../base/parse_number.hpp"

namespace taskgate::redis::detail {

using taskgate::detail::parse_number;

/// `bytes` as they may stand in a message: short, and with nothing that a terminal would obey.
[[nodiscard]] inline std::string excerpt(std::string_view bytes) {
    return taskgate::printable(bytes.substr(0, 200));
}

/// Keeps empty parts, so there is always at least one.
[[nodiscard]] inline std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    for (auto end = text.find(separator); end != text.npos; end = text.find(separator)) {
        parts.emplace_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.emplace_back(text);
    return parts;
}

[[nodiscard]] inline std::optional<int> parse_port(std::string_view digits) noexcept {
    const int port = parse_number<std::uint16_t>(digits).value_or(0);
    return port == 0 ? std::nullopt : std::optional{port};
}

}  // namespace taskgate::redis::detail
