#pragma once

#include <cstddef>
#include <cstdio>
#include <string>

namespace taskgate::detail::platform {

/// Is `out` a terminal that can erase a line and write it again?
[[nodiscard]] bool can_redraw(std::FILE* out) noexcept;
/// 80 if the terminal does not say.
[[nodiscard]] std::size_t columns_of(std::FILE* terminal) noexcept;
/// Writes UTF-8 and flushes it. Errors are ignored: a display that fails must not fail the work.
void write_text(std::FILE* out, const std::string& text);

}  // namespace taskgate::detail::platform
