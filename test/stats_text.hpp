#pragma once

#include <string>

#include <taskgate/gate.hpp>

namespace support {

inline std::string describe(const taskgate::gate_stats& stats) {
    using std::to_string;
    return to_string(stats.submitted) + ": " + to_string(stats.succeeded) + " succeeded, " +
           to_string(stats.failed) + " failed, " + to_string(stats.cancelled) + " cancelled, " +
           to_string(stats.expired) + " expired, " + to_string(stats.active + stats.pending) +
           " left";
}

}  // namespace support
