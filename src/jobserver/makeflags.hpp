#pragma once

#include <optional>
#include <string_view>

#include "../platform/token_pool.hpp"

namespace taskgate::detail {

using platform::jobserver_address;

/// Reads the value of MAKEFLAGS. Nothing if it names no jobserver.
[[nodiscard]] std::optional<jobserver_address> parse_makeflags(std::string_view flags);

}  // namespace taskgate::detail
