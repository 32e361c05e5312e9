#pragma once

#include <sys/wait.h>

#include <doctest/doctest.h>

namespace stress {

/// The status of a child that ran to its end. It is not 0, so one that ran nothing cannot pass.
inline constexpr int completed = 42;

/// The child's exit status, or 128 plus the signal that ended it.
inline int status_of(pid_t child) {
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace stress
