#pragma once

// Several threads play random episodes on gates that they share, replace and destroy. Tasks play
// episodes of their own. The first broken promise aborts the process.

#include <cstdint>
#include <functional>

namespace stress {

struct soak_options {
    std::uint64_t tasks = 0;
    /// It fixes what each thread draws, though not how the threads interleave.
    std::uint64_t seed = 1;
    int threads = 4;
    /// After each round the long-lived gates must fall idle, add up, and have all their slots.
    int rounds = 1;
    std::function<void()> after_round{};
};

struct soak_totals {
    std::uint64_t tasks = 0;
    std::uint64_t gates = 0;
};

soak_totals soak(const soak_options& options);

}  // namespace stress
