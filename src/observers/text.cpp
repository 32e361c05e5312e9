#include "text.hpp"

#include <array>
#include <charconv>
#include <cstddef>

namespace taskgate::detail {
namespace {

template <class... Format>
std::string spelled(double value, Format... format) {
    std::array<char, 400> digits{};  // any double, even without an exponent
    return {digits.data(),
            std::to_chars(digits.data(), digits.data() + digits.size(), value, format...).ptr};
}

}  // namespace

std::string literal(std::string_view text) {
    std::string quoted{'"'};
    for (const char next : printable(text)) {
        if (next == '"' || next == '\\') quoted += '\\';
        quoted += next;
    }
    return quoted += '"';
}

std::string shortest(double value) { return spelled(value, std::chars_format::general); }

std::string with_decimals(double value, int decimals) {
    return spelled(value, std::chars_format::fixed, decimals);
}

std::string name_of(outcome result) {
    constexpr std::array names{"succeeded", "failed", "cancelled", "expired"};
    return names.at(static_cast<std::size_t>(result));
}

}  // namespace taskgate::detail
