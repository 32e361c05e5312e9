#include "terminal.hpp"

#include <cstdlib>
#include <string_view>

#include <sys/ioctl.h>
#include <unistd.h>

namespace taskgate::detail::platform {

bool can_redraw(std::FILE* out) noexcept {
    const char* kind = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe): nothing here sets it
    return isatty(fileno(out)) != 0 && (kind == nullptr || std::string_view{kind} != "dumb");
}

std::size_t columns_of(std::FILE* terminal) noexcept {
    winsize size{};
    return ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void write_text(std::FILE* out, const std::string& text) {
    static_cast<void>(std::fputs(text.c_str(), out));
    static_cast<void>(std::fflush(out));
}

}  // namespace taskgate::detail::platform
