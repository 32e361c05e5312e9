#include <io.h>

#include "terminal.hpp"
#include "windows_api.hpp"

namespace taskgate::detail::platform {
namespace {

/// Null if `out` leads to anything else, or in a program without a console to nothing.
HANDLE console_behind(std::FILE* out) noexcept {
    const int descriptor = _fileno(out);
    if (descriptor < 0) return nullptr;
    const auto handle = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
    DWORD mode = 0;
    return GetConsoleMode(handle, &mode) ? handle : nullptr;
}

}  // namespace

// A console follows escape sequences only once it has been asked to.
bool can_redraw(std::FILE* out) noexcept {
    const HANDLE console = console_behind(out);
    DWORD mode = 0;
    return console != nullptr && GetConsoleMode(console, &mode) &&
           SetConsoleMode(console,
                          mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

std::size_t columns_of(std::FILE* terminal) noexcept {
    CONSOLE_SCREEN_BUFFER_INFO screen{};
    if (!GetConsoleScreenBufferInfo(console_behind(terminal), &screen)) return 80;
    return static_cast<std::size_t>(screen.srWindow.Right - screen.srWindow.Left + 1);
}

// A console would read bytes in its own code page, which is seldom UTF-8.
void write_text(std::FILE* out, const std::string& text) {
    const HANDLE console = console_behind(out);
    if (console == nullptr) std::fputs(text.c_str(), out);
    std::fflush(out);
    if (console == nullptr) return;
    const std::wstring wide = to_utf16(text);
    DWORD written = 0;
    WriteConsoleW(console, wide.data(), static_cast<DWORD>(wide.size()), &written, nullptr);
}

}  // namespace taskgate::detail::platform
