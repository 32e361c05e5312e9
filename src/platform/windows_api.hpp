#pragma once

// <windows.h> without the macros that would harm other files of a unity build, and what the files
// for Windows share.

#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace taskgate::detail::platform {

struct handle_closer {
    void operator()(HANDLE handle) const noexcept { CloseHandle(handle); }
};
using owned_handle = std::unique_ptr<void, handle_closer>;

[[noreturn]] inline void throw_windows_error(DWORD cause, const std::string& what) {
    throw std::system_error{static_cast<int>(cause), std::system_category(), what};
}

/// For what would otherwise be a hang.
[[noreturn]] inline void abort_with(const char* reason) noexcept {
    std::fprintf(stderr, "taskgate: %s\n", reason);
    std::fflush(stderr);
    std::abort();
}

/// What is not valid UTF-8 becomes U+FFFD.
[[nodiscard]] inline std::wstring to_utf16(std::string_view text) {
    std::wstring wide(text.size(), L'\0');  // no character has more units than bytes
    const int size = static_cast<int>(text.size());
    wide.resize(static_cast<std::size_t>(
        MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
    return wide;
}

/// A function that some SDKs do not declare, or some versions of Windows lack. Null if it is not
/// there.
template <class Function>
[[nodiscard]] Function* system_function(const wchar_t* module, const char* name) noexcept {
    return reinterpret_cast<Function*>(
        reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(module), name)));
}

}  // namespace taskgate::detail::platform
