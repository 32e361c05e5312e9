#pragma once

// What the simulation compares. AIMD, Vegas and Gradient2 follow the descriptions in Netflix's
// concurrency-limits. Each may go down to 1, and decides once a round trip. AIMD hears only of
// refusals and timeouts, and none of the three knows about pauses.

#include <algorithm>
#include <cstdint>
#include <limits>

#include "engine/limits/adaptive_limit.hpp"

namespace simulation {

using taskgate::detail::adaptive_limit;
using sample = adaptive_limit::sample;

constexpr std::uint64_t ceiling = 256;

struct fixed_limit {
    std::uint64_t value;

    [[nodiscard]] std::uint64_t limit() const { return value; }
    void record(const sample& /*task*/) {}
};

struct round_trip {
    double mean_latency;
    bool overloaded;
    bool filled;  ///< At least half of the limit was in use.
};

/// Gathers as many samples as the limit, and at least 10, then asks `Rule` for the next limit.
template <class Rule>
class each_round_trip {
public:
    [[nodiscard]] std::uint64_t limit() const { return static_cast<std::uint64_t>(limit_); }

    void record(const sample& task) {
        if (task.result == sample::kind::failed) return;
        most_in_flight_ = std::max(most_in_flight_, task.in_flight);
        if (task.result == sample::kind::overloaded) {
            // As in TCP, the losses of one round trip cut once, and do so at once.
            if (task.started_at < last_cut_at_) return;
            last_cut_at_ = task.ended_at;
            return decide(true);
        }
        total_latency_ += static_cast<double>(task.ended_at - task.started_at);
        if (++count_ >= std::max(limit_, 10.0)) decide(false);
    }

private:
    void decide(bool overloaded) {
        const round_trip seen{total_latency_ / std::max(count_, 1.0), overloaded,
                              2 * most_in_flight_ >= limit()};
        limit_ = std::clamp(rule_.next(limit_, seen), 1.0, double{ceiling});
        total_latency_ = count_ = 0;
        most_in_flight_ = 0;
    }

    Rule rule_;
    double limit_ = Rule::first_limit;
    double total_latency_ = 0;
    double count_ = 0;
    std::uint64_t most_in_flight_ = 0;
    std::int64_t last_cut_at_ = 0;
};

struct aimd {
    static constexpr double first_limit = 10;

    static double next(double limit, const round_trip& seen) {
        if (seen.overloaded) return limit * 0.9;
        return seen.filled ? limit + 1 : limit;
    }
};

/// Keeps its estimate of the queue between alpha and beta.
struct vegas {
    static constexpr double first_limit = 20;
    double unloaded = std::numeric_limits<double>::infinity();

    double next(double limit, const round_trip& seen) {
        if (seen.overloaded) return limit - 1;
        unloaded = std::min(unloaded, seen.mean_latency);
        if (!seen.filled) return limit;
        const double queue = limit * (1 - unloaded / seen.mean_latency);
        if (queue < std::max(3.0, 0.1 * limit)) return limit + 1;
        return queue > std::max(6.0, 0.2 * limit) ? limit - 1 : limit;
    }
};

/// Scales by the ratio of long-term to current latency, and allows a queue of 4.
struct gradient2 {
    static constexpr double first_limit = 20;
    double long_term = 0;
    double rounds = 0;

    double next(double limit, const round_trip& seen) {
        if (seen.overloaded) return limit;
        long_term += (seen.mean_latency - long_term) * (++rounds <= 10 ? 1 / rounds : 2.0 / 601);
        if (long_term > 2 * seen.mean_latency) long_term *= 0.9;
        if (!seen.filled) return limit;
        const double gradient = std::clamp(long_term / seen.mean_latency, 0.5, 1.0);
        return 0.8 * limit + 0.2 * (gradient * limit + 4);
    }
};

}  // namespace simulation
