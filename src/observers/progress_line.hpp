#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace taskgate::detail {

struct progress {
    std::string label{};
    std::optional<std::uint64_t> total{};
    std::uint64_t done = 0;  ///< With any outcome.
    std::uint64_t failed = 0;
    std::uint64_t cancelled = 0;
    std::chrono::duration<double> elapsed{};
    bool finished = false;
};

/// For example `upload: 30/120 (25%), 15.0/s, 2 failed, 0:06 left`.
[[nodiscard]] std::string plain_line(const progress& now);

/// The same with a bar. It fits within `columns`, since a line that wraps cannot be redrawn.
[[nodiscard]] std::string terminal_line(const progress& now, std::size_t columns);

}  // namespace taskgate::detail
