#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include "../system.hpp"

/// A pipe or a pseudo-terminal, seen from both ends.
class channel {
public:
    explicit channel(support::pipe_ends ends = support::open_pipe()) : ends_{std::move(ends)} {}

    [[nodiscard]] std::FILE* in() const { return ends_.writer.get(); }

    std::string read_through(std::string_view end) const {
        std::string text;
        while (!text.ends_with(end)) {
            const int next = std::fgetc(ends_.reader.get());
            if (next == EOF) break;
            text += static_cast<char>(next);
        }
        return text;
    }

private:
    support::pipe_ends ends_;
};
