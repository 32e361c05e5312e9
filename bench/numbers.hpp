#pragma once

// The numbers from 1 up, as input for the verbs that take ranges.

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <vector>

#include <taskgate/gate.hpp>

#include "harness.hpp"

namespace bench {

using numbers = std::vector<std::uint64_t>;

inline numbers count_to(std::size_t last) {
    numbers items(last);
    std::iota(items.begin(), items.end(), 1);
    return items;
}

/// Takes no memory and has no size, like input that is read or generated.
inline auto generate_numbers(std::uint64_t last) {
    return std::views::iota(std::uint64_t{1}) |
           std::views::take_while([last](std::uint64_t number) { return number <= last; });
}

template <class Work>
void run_stream(const taskgate::gate& limit, std::size_t items, std::size_t window, Work work) {
    std::uint64_t seen = 0;
    for (const std::uint64_t result :
         limit.stream(generate_numbers(items), work, {.window = window})) {
        require(result == ++seen, "the results are in input order");
    }
    require(seen == items, "every item came out");
}

}  // namespace bench
