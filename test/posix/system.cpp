#include "../system.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <thread>

#include <doctest/doctest.h>

namespace support {

pipe_ends open_pipe() {
    std::array<int, 2> ends{};
    REQUIRE(pipe(ends.data()) == 0);
    return {owned_file{fdopen(ends[0], "r")}, owned_file{fdopen(ends[1], "w")}};
}

std::function<void()> redirect_stderr(std::FILE* file) {
    const int original = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    return [original] {
        dup2(original, STDERR_FILENO);
        close(original);
    };
}

bool process_stays_quiet(std::chrono::milliseconds spell) {
    const auto switches = [] {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return usage.ru_nvcsw;
    };
    const std::clock_t cpu_before = std::clock();
    const auto switches_before = switches();
    std::this_thread::sleep_for(spell);
    return std::clock() - cpu_before < CLOCKS_PER_SEC / 100 && switches() - switches_before < 10;
}

void set_variable(const char* name, const char* value) {
    REQUIRE(setenv(name, value, 1) == 0);  // NOLINT(concurrency-mt-unsafe): the caller sees to it
}

}  // namespace support
