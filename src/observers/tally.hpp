#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <taskgate/observers.hpp>

namespace taskgate::detail {

inline constexpr std::array outcomes{outcome::succeeded, outcome::failed, outcome::cancelled,
                                     outcome::expired};

/// What `metrics` has heard of one gate.
struct alignas(64) tally {
    /// `blank` has the buckets of both histograms.
    explicit tally(const histogram& blank) : wait{blank}, run{blank} {}

    tally& operator+=(const tally& part) {
        add(wait, part.wait);
        add(run, part.run);
        submitted += part.submitted;
        retries += part.retries;
        for (std::size_t i = 0; i < settled.size(); ++i) settled[i] += part.settled[i];
        return *this;
    }

    [[nodiscard]] std::uint64_t active() const { return wait.count - run.count; }
    [[nodiscard]] std::uint64_t pending() const {
        std::uint64_t left = submitted - active();
        for (const std::uint64_t count : settled) left -= count;
        return left;
    }

    histogram wait;
    histogram run;
    std::uint64_t submitted = 0;
    std::uint64_t retries = 0;
    std::array<std::uint64_t, outcomes.size()> settled{};

private:
    static void add(histogram& total, const histogram& part) {
        for (std::size_t i = 0; i < total.buckets.size(); ++i) {
            total.buckets[i].count += part.buckets[i].count;
        }
        total.count += part.count;
        total.sum += part.sum;
    }
};

}  // namespace taskgate::detail
