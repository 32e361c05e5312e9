#pragma once

#include <array>
#include <cstdio>
#include <string>

#include "support.hpp"
#include "system.hpp"

namespace support {

inline std::string stderr_of(const job& action) {
    const owned_file file{std::tmpfile()};
    REQUIRE(file != nullptr);
    {
        const auto restore = on_destruction(redirect_stderr(file.get()));
        action();
    }
    REQUIRE(std::fseek(file.get(), 0, SEEK_SET) == 0);
    std::array<char, 4096> text{};
    return {text.data(), std::fread(text.data(), 1, text.size(), file.get())};
}

}  // namespace support
