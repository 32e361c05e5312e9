#include "../system.hpp"

#include <fcntl.h>
#include <io.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <thread>

#include <doctest/doctest.h>

#include "../../src/platform/windows_api.hpp"

namespace support {

pipe_ends open_pipe() {
    std::array<int, 2> ends{};
    REQUIRE(_pipe(ends.data(), 1 << 16, _O_BINARY) == 0);
    return {owned_file{_fdopen(ends[0], "rb")}, owned_file{_fdopen(ends[1], "wb")}};
}

std::function<void()> redirect_stderr(std::FILE* file) {
    const int original = _dup(_fileno(stderr));
    _dup2(_fileno(file), _fileno(stderr));
    return [original] {
        _dup2(original, _fileno(stderr));
        _close(original);
    };
}

bool process_stays_quiet(std::chrono::milliseconds spell) {
    const auto cpu_time = [] {
        FILETIME unused{};
        FILETIME kernel{};
        FILETIME user{};
        REQUIRE(GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user));
        return std::array{kernel.dwLowDateTime, user.dwLowDateTime};
    };
    const auto before = cpu_time();
    std::this_thread::sleep_for(spell);
    return cpu_time() == before;  // it goes up by whole ticks
}

void set_variable(const char* name, const char* value) { REQUIRE(_putenv_s(name, value) == 0); }

}  // namespace support
