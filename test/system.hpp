#pragma once

// What portable tests need of the system. posix/system.cpp and windows/system.cpp supply it.

#include <chrono>
#include <cstdio>
#include <functional>
#include <memory>

namespace support {

struct file_closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
};
using owned_file = std::unique_ptr<std::FILE, file_closer>;

struct pipe_ends {
    owned_file reader;
    owned_file writer;
};
[[nodiscard]] pipe_ends open_pipe();

/// Sends stderr to `file` until the result is called.
[[nodiscard]] std::function<void()> redirect_stderr(std::FILE* file);

/// Sleeps for `spell`. True if the process's other threads all but slept too.
[[nodiscard]] bool process_stays_quiet(std::chrono::milliseconds spell);

/// No other thread may be reading the environment.
void set_variable(const char* name, const char* value);

}  // namespace support
