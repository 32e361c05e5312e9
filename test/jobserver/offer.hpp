#pragma once

#include <string>

#include <taskgate/gate.hpp>
#include <taskgate/jobserver.hpp>

#include "../system.hpp"

/// Sets MAKEFLAGS as a make with that jobserver would.
inline void offer_jobserver(const std::string& address) {
    support::set_variable("MAKEFLAGS", (" -j4 --jobserver-auth=" + address).c_str());
}

[[nodiscard]] inline taskgate::gate jobserver_gate() {
    return taskgate::gate{{.concurrency = 8, .shared = taskgate::jobserver()}};
}
