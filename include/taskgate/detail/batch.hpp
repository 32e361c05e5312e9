#pragma once

// The items of a range as a group of tasks: the part that `map`, `map_settled`, `for_each` and
// `stream` share. Every item is a task of its own, so each limit and policy applies to it.

#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <taskgate/detail/engine.hpp>
#include <taskgate/detail/items.hpp>
#include <taskgate/detail/result.hpp>
#include <taskgate/detail/std_future_state.hpp>

namespace taskgate::detail {

/// Owns the results that were collected from a group, and gives them out in order.
template <class T>
class result_queue {
public:
    explicit result_queue(bool by_index) noexcept : by_index_{by_index} {}

    /// Makes room for the results of `sent` items, so that `add` cannot fail.
    void expect(std::size_t sent) {
        if (taken_ - base_ > slots_.size() / 2) {
            slots_.erase(slots_.begin(),
                         slots_.begin() + static_cast<std::ptrdiff_t>(taken_ - base_));
            base_ = taken_;
        }
        slots_.resize(sent - base_);
    }

    void add(task* chain) noexcept {
        while (chain != nullptr) {
            auto* kept = static_cast<kept_result<T>*>(chain);
            chain = static_cast<task*>(chain->next);
            slots_[(by_index_ ? kept->index : added_) - base_].reset(kept);
            ++added_;
        }
    }

    [[nodiscard]] bool has_next() const noexcept {
        return taken_ - base_ < slots_.size() && slots_[taken_ - base_];
    }
    /// Null if the next result has not come yet.
    std::unique_ptr<kept_result<T>> pop() noexcept {
        return has_next() ? std::move(slots_[taken_++ - base_]) : nullptr;
    }

    [[nodiscard]] std::size_t taken() const noexcept { return taken_; }

private:
    std::vector<std::unique_ptr<kept_result<T>>> slots_;
    std::size_t base_ = 0;  // the position of `slots_[0]`
    std::size_t added_ = 0;
    std::size_t taken_ = 0;
    bool by_index_;
};

template <bool MayRetry, class Range, class Fn>
class batch {
    using call = item_call<MayRetry, Range, Fn>;

public:
    using result = typename call::result;

    batch(const route& to, std::remove_reference_t<Range>& range, Fn& fn,
          item_options_for<Range> per_item, group_kind kind)
        : to_{to},
          fn_{fn},
          per_item_{std::move(per_item)},
          at_{std::ranges::begin(range)},
          end_{std::ranges::end(range)} {
        require_not_empty(fn);
        if (to.options != nullptr || per_item_.key_of || per_item_.weight_of) {
            to_.options = &options_.emplace(to.options != nullptr ? *to.options : task_options{});
        }
        to_.group = open_group(*to.gate, kind);
    }
    batch(const batch&) = delete;
    batch& operator=(const batch&) = delete;
    ~batch() { close_group(to_.group, true); }

    [[nodiscard]] group_state& group() const noexcept { return *to_.group; }
    [[nodiscard]] std::size_t sent() const noexcept { return sent_; }

    /// Is there another item to send? The iterator steps only now, since a step may block.
    bool more() {
        if (group_stopped(group())) return false;
        if (next_) return true;
        if (std::exchange(must_step_, false)) ++at_;
        return at_ != end_;
    }

    /// Reads the item that `more` has found, and returns its weight.
    std::uint64_t read_next() {
        read_item();
        return options_ ? options_->weight.value() : 1;
    }

    template <class Result>
    auto send_next() {
        using item_task = call_task<Result, call, true>;
        typename call::item& item = read_item();
        submission way_in{to_, item_task::kind, if_full::block};
        auto* work = new item_task(std::in_place, fn_, std::move(item), sent_);
        next_.reset();
        if constexpr (requires { work->index; }) work->index = sent_;
        auto claimed = way_in.send(*work);
        ++sent_;
        return claimed;
    }

    /// Calls `send` for every item, and `catch_up(n)` whenever no more than n should be left under
    /// way. Then throws the first failure.
    template <class Send, class CatchUp>
    void run(Send send, CatchUp catch_up) {
        for (std::size_t next_stop = first_stop; more();) {
            send();
            if (sent_ < next_stop) continue;
            const std::size_t half_window = batch_window(to_, !has_lasting_items<Range>) / 2;
            catch_up(half_window);
            next_stop = sent_ + half_window;
        }
        catch_up(0);
        wait_group(group());
    }

    template <class Send>
    void run(Send send) {
        run(send, [&](std::size_t left) { static_cast<void>(collect(group(), left)); });
    }

private:
    static constexpr std::size_t first_stop = 1024;

    /// Reads the item that `more` has found, unless that has been done.
    typename call::item& read_item() {
        if (next_) return *next_;
        must_step_ = true;
        typename call::item& item = next_.emplace(at_);
        if (options_) apply_item_options(item, *options_);
        return item;
    }

    void apply_item_options(const typename call::item& item, task_options& options) {
        if (per_item_.key_of) options.key = per_item_.key_of(item.peek());
        if (per_item_.weight_of) {
            options.weight = per_item_.weight_of(item.peek());
            validate(options);
        }
    }

    route to_;
    Fn& fn_;
    item_options_for<Range> per_item_;
    std::optional<task_options> options_;
    std::ranges::iterator_t<Range> at_;
    std::ranges::sentinel_t<Range> end_;
    std::optional<typename call::item> next_;
    std::size_t sent_ = 0;
    bool must_step_ = false;
};

template <class Batch>
void run_each(Batch& items) {
    items.run([&] { items.template send_next<no_result>(); });
}

template <class Batch, class T = typename Batch::result>
std::vector<std::future<T>> settle_each(Batch& items) {
    std::vector<std::future<T>> futures;
    items.run([&] { futures.push_back(items.template send_next<std_future_state<T>>()); });
    // Every item has ended, but the last results may still be on their way.
    for (const std::future<T>& each : futures) each.wait();
    return futures;
}

template <class Batch, class T = typename Batch::result>
std::vector<T> gather_each(Batch& items, std::size_t expected) {
    std::vector<T> values;
    values.reserve(expected);
    result_queue<T> results{true};
    items.run([&] { items.template send_next<kept_result<T>>(); },
              [&](std::size_t left) {
                  results.expect(items.sent());
                  results.add(collect(items.group(), left));
                  while (const auto kept = results.pop()) values.push_back(kept->take());
              });
    return values;
}

}  // namespace taskgate::detail
