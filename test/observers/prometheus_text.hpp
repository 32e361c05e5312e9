#pragma once

// Reading and checking what `metrics::prometheus` returns.

#include <cstdio>
#include <string>

#include <doctest/doctest.h>

/// The value of one series.
inline double sample(const std::string& text, const std::string& series) {
    const std::string start = "\ntaskgate_" + series + ' ';
    const std::size_t at = text.find(start);
    REQUIRE_MESSAGE(at != std::string::npos, series);
    CHECK(at == text.rfind(start));
    return std::stod(text.substr(at + start.size()));
}

#ifdef PROMTOOL
inline bool promtool_accepts(const std::string& text) {
    // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant
    std::FILE* tool = popen("'" PROMTOOL "' check metrics >/dev/null 2>&1", "w");
    REQUIRE(tool != nullptr);
    std::fputs(text.c_str(), tool);
    return pclose(tool) == 0;
}
#endif
