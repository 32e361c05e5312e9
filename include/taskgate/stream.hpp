#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <iterator>
#include <memory>
#include <unordered_map>
#include <utility>

#include <taskgate/detail/batch.hpp>

namespace taskgate {

namespace detail {

template <class T>
class stream_source {
public:
    stream_source() = default;
    stream_source(const stream_source&) = delete;
    stream_source& operator=(const stream_source&) = delete;
    virtual ~stream_source() = default;

    /// Waits for the next result. Null at the end.
    virtual std::unique_ptr<kept_result<T>> next() = 0;

    std::unique_ptr<kept_result<T>> current;
    bool begun = false;
};

/// Reading it cannot block: its items lie in memory, or are a run of numbers.
template <class Range>
concept instant_input =
    std::ranges::sized_range<Range> &&
    (has_lasting_items<Range> || (std::ranges::borrowed_range<std::remove_cvref_t<Range>> &&
                                  std::integral<std::ranges::range_reference_t<Range>>));

/// The weights of the items in a stream's window, if they are bounded.
class window_weights {
public:
    explicit window_weights(bound most) noexcept : left_{most.value()}, most_{most.value()} {}

    [[nodiscard]] bool is_bounded() const noexcept { return most_ != bound::none; }
    /// One item always fits.
    [[nodiscard]] bool fits(std::uint64_t weight) const noexcept {
        return by_index_.empty() || (weight <= left_ && !is_overdrawn_);
    }
    void add(std::size_t index, std::uint64_t weight) {
        is_overdrawn_ = weight > left_;
        left_ -= by_index_[index] = is_overdrawn_ ? left_ : weight;
    }
    void remove(std::size_t index) noexcept {
        if (const auto removed = by_index_.extract(index)) left_ += removed.mapped();
    }

private:
    std::unordered_map<std::size_t, std::uint64_t> by_index_;
    std::uint64_t left_;
    std::uint64_t most_;
    bool is_overdrawn_ = false;
};

template <bool MayRetry, class Range, class Fn>
class range_source final : public stream_source<item_result_t<Range, Fn>> {
    using result = item_result_t<Range, Fn>;

public:
    template <class GivenFn>
    range_source(const route& to, Range&& range, GivenFn&& fn, const stream_options& options,
                 item_options_for<Range> per_item)
        : window_{stream_window(*to.gate, options)},
          is_ordered_{options.ordered},
          sending_may_block_{has_bounded_queue(*to.gate)},
          weights_{options.max_weight},
          range_(std::forward<Range>(range)),
          fn_(std::forward<GivenFn>(fn)),
          results_{options.ordered},
          items_{to, range_, fn_, std::move(per_item),
                 options.ordered ? group_kind::ordered : group_kind::keeping} {}

    std::unique_ptr<kept_result<result>> next() override {
        if (weights_.is_bounded() && results_.taken() > 0) weights_.remove(last_index_);
        fill_window();
        if (!results_.has_next() && results_.taken() < items_.sent()) {
            task* oldest = is_ordered_ ? in_order_.front() : nullptr;
            add_results([&] { return collect_next(items_.group(), oldest, results_.taken()); });
            // Then an item has failed. Unordered, the results of the others still come first.
            if (!results_.has_next()) add_results([&] { return collect(items_.group(), 0); });
            if (!results_.has_next()) throw_failure(items_.group());
        }

        std::unique_ptr<kept_result<result>> kept = results_.pop();
        if (!kept && input_error_) std::rethrow_exception(input_error_);
        if (kept) last_index_ = kept->index;
        if (kept && is_ordered_) in_order_.pop_front();
        return kept;
    }

private:
    template <class Collect>
    void add_results(Collect get) {
        results_.expect(items_.sent());
        results_.add(get());
    }

    /// While a result is ready, an item is only sent if neither reading nor sending it can block.
    [[nodiscard]] bool may_read() {
        if (input_error_ || items_.sent() - results_.taken() >= window_) return false;
        if (instant_input<Range> && !sending_may_block_) return true;
        if (!results_.has_next() && has_results(items_.group())) {
            add_results([&] { return collect(items_.group(), bound::none); });
        }
        return !results_.has_next();
    }

    void fill_window() {
        try {
            while (may_read() && items_.more()) {
                if (weights_.is_bounded()) {
                    const std::uint64_t weight = items_.read_next();
                    if (!weights_.fits(weight)) return;
                    weights_.add(items_.sent(), weight);
                }
                if (is_ordered_) in_order_.push_back(nullptr);
                task* sent = items_.template send_next<kept_result<result>>();
                if (is_ordered_) in_order_.back() = sent;
            }
        } catch (...) {
            input_error_ = std::current_exception();
            if (!input_error_) throw;  // the thread is being cancelled
        }
    }

    std::size_t window_;
    bool is_ordered_;
    bool sending_may_block_;
    window_weights weights_;
    std::size_t last_index_ = 0;
    /// It is thrown after the results of all that was read before it.
    std::exception_ptr input_error_;
    Range range_;  // a reference, if the caller passed an lvalue
    Fn fn_;
    result_queue<result> results_;
    /// Of an ordered stream, the items that have not been given out. One that has failed is gone.
    std::deque<task*> in_order_;
    batch<MayRetry, Range, Fn> items_;  // last, so that its tasks end before the rest does
};

}  // namespace detail

/// The results of `gate::stream`: a single-pass range. Its input is read while it is iterated, on
/// that thread. Destroying it cancels the items that have not started and waits for the others.
template <class T>
class result_stream {
public:
    class iterator {
    public:
        using value_type = T;
        using difference_type = std::ptrdiff_t;

        iterator() = default;
        explicit iterator(detail::stream_source<T>& source) noexcept : source_{&source} {}

        /// An rvalue, so that `for (Row row : stream)` moves.
        T&& operator*() const noexcept { return source_->current->take(); }

        /// Throws the first failure, once nothing runs. For an ordered stream, that is in input
        /// order.
        iterator& operator++() {
            source_->current.reset();  // first, since it counts against the window
            source_->current = source_->next();
            return *this;
        }
        void operator++(int) { ++*this; }

        bool operator==(std::default_sentinel_t /*end*/) const noexcept {
            return source_->current == nullptr;
        }

    private:
        detail::stream_source<T>* source_ = nullptr;
    };

    explicit result_stream(std::unique_ptr<detail::stream_source<T>> source) noexcept
        : source_{std::move(source)} {}

    /// A second call goes on from the current result.
    iterator begin() {
        iterator first{*source_};
        if (!std::exchange(source_->begun, true)) ++first;
        return first;
    }
    [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

private:
    std::unique_ptr<detail::stream_source<T>> source_;
};

}  // namespace taskgate
