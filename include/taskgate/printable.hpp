#pragma once

#include <string>
#include <string_view>

namespace taskgate {

/// `text` as one line of valid UTF-8 that a terminal only displays. Each byte of a control code, of
/// a mark that reorders text, or of an invalid sequence becomes `\xNN`. The library writes every
/// name and message through this.
[[nodiscard]] std::string printable(std::string_view text);

}  // namespace taskgate
