#pragma once

#include <cstddef>
#include <functional>

#include "harness.hpp"

namespace bench {

/// As `measure_latency`, with a pause of a millisecond before each sample. Also reports the CPU
/// that the other threads use in such a pause, and in its last quarter, which shows if they sleep.
void measure_after_pause(State& state, std::size_t count, const std::function<seconds()>& sample);

}  // namespace bench
