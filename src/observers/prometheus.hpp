#pragma once

// Metrics in Prometheus's text format.

#include <cstdint>
#include <map>
#include <string>

#include "tally.hpp"

namespace taskgate::detail {

/// All that is shown under one name: what was heard, and what its open gates hold now.
struct series : tally {
    /// Every reason has a sample, even when no gate is open.
    explicit series(const histogram& blank) : tally{blank} { add_snapshot({}); }

    /// A child gate has its own series, so its work counts here only as slots in use.
    void add_snapshot(const gate_snapshot& gate);

    std::uint64_t limit = 0;
    std::uint64_t slots_used = 0;
    std::uint64_t permits = 0;
    std::map<std::string, std::uint64_t> by_reason;
};

/// By `literal(name)`. Two names that are printed alike so make one series, as Prometheus demands.
using series_by_name = std::map<std::string, series>;

[[nodiscard]] std::string prometheus_text(const series_by_name& gates);

}  // namespace taskgate::detail
