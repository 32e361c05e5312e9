#pragma once

// How many downloads fit under the process's limit on open files.

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <system_error>

/// Raises the soft limit as far as `wanted` downloads need and the hard limit allows. Returns how
/// many of them may then run at once, and at least 1.
inline int make_room_for_downloads(int wanted) {
    // The file, libcurl's wake-up pair, a connection kept from before a redirect, and four for the
    // name lookup or for connecting.
    constexpr rlim_t each = 8;

    std::error_code unlisted;
    const auto open = std::distance(std::filesystem::directory_iterator{"/dev/fd", unlisted}, {});
    const rlim_t reserved = static_cast<rlim_t>(open) + each;  // a margin for the libraries
    const rlim_t needed = reserved + each * static_cast<rlim_t>(wanted);

    rlimit files{};
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= needed) return wanted;
    const rlimit raised{std::min(needed, files.rlim_max), files.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
    return static_cast<int>((std::max(files.rlim_cur, reserved + each) - reserved) / each);
}
