#include <taskgate/printable.hpp>

#include <array>
#include <bit>
#include <cstddef>

namespace taskgate {
namespace {

bool is_printable(char32_t code) {
    const auto within = [code](char32_t first, char32_t last) {
        return first <= code && code <= last;
    };
    const bool control = code < 0x20 || within(0x7f, 0x9f);
    const bool breaks_or_reorders =
        code == 0x61c || within(0x200e, 0x200f) || within(0x2028, 0x202e) || within(0x2066, 0x2069);
    const bool not_a_character = within(0xd800, 0xdfff) || code > 0x10ffff;
    return !control && !breaks_or_reorders && !not_a_character;
}

/// The length of the printable character that `text` begins with, or else 0. The standard library's
/// only decoder that ignores the locale is deprecated, and another library's would be a dependency
/// of every user, since the gate's own errors come through here.
std::size_t printable_length(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text.front());
    if (lead < 0x80) return is_printable(lead) ? 1 : 0;

    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length < 2 || length > 4 || length > text.size()) return 0;
    char32_t code = lead & (0x7fU >> length);
    for (const char next : text.substr(1, length - 1)) {
        const auto byte = static_cast<unsigned char>(next);
        if (std::countl_one(byte) != 1) return 0;
        code = (code << 6) | (byte & 0x3fU);
    }
    constexpr std::array<char32_t, 5> least_of_length{0, 0, 0x80, 0x800, 0x10000};
    return code >= least_of_length[length] && is_printable(code) ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
    constexpr std::string_view hex = "0123456789abcdef";
    std::string safe;
    while (!text.empty()) {
        if (const std::size_t length = printable_length(text); length > 0) {
            safe += text.substr(0, length);
            text.remove_prefix(length);
        } else {
            const auto byte = static_cast<unsigned char>(text.front());
            safe += {'\\', 'x', hex[byte / 16U], hex[byte % 16U]};
            text.remove_prefix(1);
        }
    }
    return safe;
}

}  // namespace taskgate
