#pragma once

// What each system has its own call for.

#include <array>
#include <climits>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <string_view>

#if defined(__APPLE__)
#include <mach-o/dyld.h>
#elif defined(__FreeBSD__)
#include <sys/auxv.h>
#include <sys/procctl.h>
#else
#include <sys/prctl.h>
#endif

namespace local {

/// Has this process killed when its parent ends. macOS cannot.
inline void end_with_parent() {
#if defined(__FreeBSD__)
    int signal = SIGKILL;
    ::procctl(P_PID, 0, PROC_PDEATHSIG_CTL, &signal);
#elif !defined(__APPLE__)
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
}

inline std::filesystem::path own_program() {
#if defined(__APPLE__)
    std::array<char, PATH_MAX> path{};
    std::uint32_t size = path.size();
    ::_NSGetExecutablePath(path.data(), &size);
#elif defined(__FreeBSD__)
    std::array<char, PATH_MAX> path{};
    ::elf_aux_info(AT_EXECPATH, path.data(), path.size());
#else
    const std::string_view path = "/proc/self/exe";
#endif
    return std::filesystem::canonical(path.data());
}

}  // namespace local
