#pragma once

#include <functional>
#include <future>
#include <type_traits>
#include <vector>

#include <taskgate/detail/ranges.hpp>

namespace taskgate {

namespace detail {
template <class Range>
concept range_of_futures =
    std::ranges::forward_range<Range> && requires(std::ranges::range_reference_t<Range> each) {
        each.wait();
        each.get();
    };

/// A vector cannot hold references, so it gets wrappers. `std::shared_future` lends its value as a
/// const reference, and that is copied.
template <class Got, class Future>
struct gathered {
    using type = std::remove_cvref_t<Got>;
};
template <class T, template <class> class Future>
struct gathered<T&, Future<T&>> {
    using type = std::reference_wrapper<T>;
};
}  // namespace detail

/// Waits for all `futures`, then throws the first failure in their order, or returns their values
/// in a vector (nothing for `void`). Takes standard futures and `taskgate::future`.
template <detail::range_of_futures Range>
auto get_all(Range&& futures) {
    for (auto&& each : futures) each.wait();

    using got = decltype((*std::ranges::begin(futures)).get());
    if constexpr (std::is_void_v<got>) {
        for (auto&& each : futures) each.get();
    } else {
        std::vector<typename detail::gathered<got, std::ranges::range_value_t<Range>>::type> values;
        values.reserve(static_cast<std::size_t>(std::ranges::distance(futures)));
        for (auto&& each : futures) values.push_back(each.get());
        return values;
    }
}

}  // namespace taskgate
