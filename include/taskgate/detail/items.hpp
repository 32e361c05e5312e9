#pragma once

// How an item of a range is stored and passed to the callable of `map`, `for_each` or `stream`.

#include <cstddef>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <taskgate/detail/call.hpp>
#include <taskgate/detail/ranges.hpp>

namespace taskgate::detail {

template <class Fn, class Item>
concept item_invocable =
    std::is_invocable_v<Fn&, Item> || std::is_invocable_v<Fn&, Item, std::size_t> ||
    std::is_invocable_v<Fn&, std::stop_token, Item> ||
    std::is_invocable_v<Fn&, std::stop_token, Item, std::size_t>;

template <class Fn, class Item>
concept wants_index =
    !std::is_invocable_v<Fn&, Item> && (std::is_invocable_v<Fn&, Item, std::size_t> ||
                                        !std::is_invocable_v<Fn&, std::stop_token, Item>);

/// The items stay where they are while the range is read, so a task need not copy its own.
template <class Range>
concept has_lasting_items = std::ranges::forward_range<Range> &&
                            std::is_lvalue_reference_v<std::ranges::range_reference_t<Range>>;

/// An item that stays in its range.
template <class Range, class Fn>
class borrowed_item {
    using iterator = std::ranges::iterator_t<Range>;
    using lvalue = std::ranges::range_reference_t<Range>;
    using rvalue = std::remove_reference_t<lvalue>&&;
    // Some forward iterators, such as those of <regex>, keep the item inside themselves.
    static constexpr bool keeps_iterator = !std::ranges::bidirectional_range<Range>;
    static constexpr bool range_is_ours =
        !std::is_reference_v<Range> && !std::ranges::view<std::remove_cv_t<Range>>;

public:
    using passed = std::conditional_t<range_is_ours && !item_invocable<Fn, lvalue>, rvalue, lvalue>;
    static constexpr bool repeatable = std::is_lvalue_reference_v<passed>;

    explicit borrowed_item(const iterator& at) : at_{locate(at)} {}
    [[nodiscard]] lvalue peek() const { return *at_; }
    [[nodiscard]] passed pass() const { return static_cast<passed>(*at_); }
    [[nodiscard]] borrowed_item copy() const { return *this; }

private:
    static auto locate(const iterator& at) {
        if constexpr (keeps_iterator) {
            return at;
        } else {
            return std::addressof(*at);
        }
    }

    std::conditional_t<keeps_iterator, iterator, std::remove_reference_t<lvalue>*> at_;
};

/// An item that the next step of the iterator would destroy.
template <class Range, class Fn>
class owned_item {
    using iterator = std::ranges::iterator_t<Range>;
    using value = std::ranges::range_value_t<Range>;

public:
    using passed = std::conditional_t<item_invocable<Fn, value&&>, value&&, value&>;
    static constexpr bool repeatable = is_copyable<value>();

    explicit owned_item(iterator& at) : value_(read(at)) {}
    [[nodiscard]] const value& peek() const { return value_; }
    [[nodiscard]] passed pass() { return static_cast<passed>(value_); }
    [[nodiscard]] owned_item copy() const { return *this; }

private:
    static decltype(auto) read(iterator& at) {
        if constexpr (repeatable) {
            return *at;
        } else {
            return std::ranges::iter_move(at);
        }
    }

    value value_;
};

template <class Range, class Fn>
using item_t =
    std::conditional_t<has_lasting_items<Range>, borrowed_item<Range, Fn>, owned_item<Range, Fn>>;

/// `Fn` takes an item of `Range`, with an optional index after it and stop token before it.
template <class Fn, class Range>
concept callable_with_items_of =
    std::ranges::input_range<Range> &&
    item_invocable<std::remove_reference_t<Fn>,
                   typename item_t<Range, std::remove_reference_t<Fn>>::passed>;

/// One call of the callable that all items share.
template <bool MayRetry, class Range, class Fn>
class item_call {
public:
    using item = item_t<Range, Fn>;

private:
    using passed = typename item::passed;
    static constexpr bool indexed = wants_index<Fn, passed>;

    static decltype(auto) invoke(const std::stop_source* stop, Fn& fn, item& which,
                                 [[maybe_unused]] std::size_t index) {
        if constexpr (indexed) {
            return invoke_with_optional_stop(stop, fn, which.pass(), std::size_t{index});
        } else {
            return invoke_with_optional_stop(stop, fn, which.pass());
        }
    }

    static constexpr bool needs_stop() {
        if constexpr (indexed) {
            return !std::is_invocable_v<Fn&, passed, std::size_t>;
        } else {
            return !std::is_invocable_v<Fn&, passed>;
        }
    }

public:
    /// Always a value: a reference could point into the item, which ends with the task.
    using result = std::remove_cvref_t<decltype(invoke(nullptr, std::declval<Fn&>(),
                                                       std::declval<item&>(), 0))>;
    static constexpr bool takes_stop = needs_stop();
    static constexpr bool repeatable = MayRetry && item::repeatable;

    item_call(std::in_place_t /*tag*/, Fn& fn, item&& which, std::size_t index)
        : fn_{fn}, item_{std::move(which)}, index_{index} {}

    result operator()(const std::stop_source* stop, [[maybe_unused]] bool last) {
        if constexpr (repeatable) {
            if (!last) {
                item spare = item_.copy();
                return invoke(stop, fn_, spare, index_);
            }
        }
        return invoke(stop, fn_, item_, index_);
    }

private:
    Fn& fn_;
    item item_;
    std::size_t index_;
};

template <class Range, class Fn>
using item_result_t = typename item_call<false, Range, std::remove_reference_t<Fn>>::result;

template <class Range>
using item_options_for = item_options<std::ranges::range_value_t<Range>>;

}  // namespace taskgate::detail
