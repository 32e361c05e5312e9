#pragma once

// For tests that change their process for good, or need one that has never used a gate.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <spawn.h>
#include <unistd.h>

#include "child_status.hpp"
#include "process.hpp"
#include "support.hpp"

namespace stress {

[[noreturn]] inline void exit_with(int status) {
    std::exit(status);  // NOLINT(concurrency-mt-unsafe): gates must allow it
}

/// Runs the calling test again in a new process, where this call becomes `body(number)`. Returns
/// the status of that process. A fork would be simpler, but sanitizers do not survive one.
inline int status_in_own_process(int number, const std::function<void(int)>& body) {
    constexpr const char* variable = "TASKGATE_STRESS_NUMBER";
    if (const char* given = std::getenv(variable)) {  // NOLINT(concurrency-mt-unsafe): none sets it
        const std::string said = support::outcome_of([&] { body(std::stoi(given)); });
        if (said != "ok") std::fprintf(stderr, "The test's own process threw: %s\n", said.c_str());
        exit_with(said == "ok" ? completed : EXIT_FAILURE);
    }

    std::string this_test = doctest::getContextOptions()->currentTest->m_name;
    std::replace(this_test.begin(), this_test.end(), ',', '?');  // a comma would end the title
    // With --abort-after, a failed CHECK throws too.
    std::vector<std::string> words{std::filesystem::read_symlink("/proc/self/exe"), "--minimal",
                                   "--abort-after=1", "--test-case=" + this_test};
    if (const char* name = support::emulator()) words.insert(words.begin(), name);
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

    std::string setting = variable + ("=" + std::to_string(number));
    std::vector<char*> settings{setting.data()};
    for (char** each = environ; *each != nullptr; ++each) settings.push_back(*each);
    settings.push_back(nullptr);

    pid_t child = 0;
    REQUIRE(posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(),
                         settings.data()) == 0);
    return status_of(child);
}

inline void in_own_process(const support::job& body) {
    CHECK(status_in_own_process(0, [&](int /*number*/) { body(); }) == completed);
}

}  // namespace stress
