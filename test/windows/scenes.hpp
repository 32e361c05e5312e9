#pragma once

#include <io.h>

#include <filesystem>
#include <string>

#include <doctest/doctest.h>

#include "platform/windows_api.hpp"

/// Plays one scene of scenes.cpp, and returns its exit status. The process has the caller's stderr,
/// and a hidden console of its own.
inline DWORD play_scene(const std::wstring& scene) {
    using taskgate::detail::platform::owned_handle;
    std::wstring own(32'768, L'\0');
    own.resize(GetModuleFileNameW(nullptr, own.data(), static_cast<DWORD>(own.size())));
    const auto program = std::filesystem::path{own}.replace_filename("windows_scenes.exe");
    std::wstring command = L"windows_scenes " + scene;

    STARTUPINFOW start{};
    start.cb = sizeof start;
    start.dwFlags = STARTF_USESTDHANDLES;
    start.hStdError = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stderr)));
    PROCESS_INFORMATION child{};
    REQUIRE(CreateProcessW(program.c_str(), command.data(), nullptr, nullptr, TRUE,
                           CREATE_NO_WINDOW, nullptr, nullptr, &start, &child));
    const owned_handle process{child.hProcess};
    const owned_handle thread{child.hThread};
    if (WaitForSingleObject(process.get(), 30'000) != WAIT_OBJECT_0) {
        TerminateProcess(process.get(), 1);
        FAIL("the scene hangs");
    }
    DWORD status = 0;
    REQUIRE(GetExitCodeProcess(process.get(), &status));
    return status;
}
