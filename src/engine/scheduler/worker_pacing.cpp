#include "worker_pacing.hpp"

#include <utility>

namespace taskgate::detail {
namespace {

// Below this time between starts, one worker does better than two (the `trivial` benchmarks). A
// second joins only at half as much again, so that workers do not come and go.
constexpr nanoseconds contended_interval = 140;
// A task this short cannot have blocked (`work`, at 1 µs).
constexpr nanoseconds short_task = 4 * microsecond;
// Tasks that only compute may be waiting in a loop for one that has not started. The reference
// promises a thread every 250 ms.
constexpr nanoseconds longest_stall = 200 * millisecond;
constexpr nanoseconds remembered_samples = 16;

}  // namespace

void worker_pacing::configure(const bounds& limits) noexcept {
    bounds_ = limits;
    ceiling_ = std::min(limits.most, std::max<std::uint64_t>(limits.assured, workers_));
}

std::size_t worker_pacing::shortfall(std::uint64_t startable) const noexcept {
    if (holds_back() || is_full()) return 0;
    // Each worker summons more as it starts a task, so they double and no thread does it all.
    // The first two come together, or the second task would wait for two wake-ups in a row.
    const std::size_t at_work = workers_ - searching_;
    const std::uint64_t wanted =
        std::min<std::uint64_t>(startable - std::min<std::uint64_t>(startable, returning()),
                                std::min<std::size_t>(at_work == 0 ? 2 : at_work, bounds_.cpus));
    return wanted > searching_ ? std::min(wanted - searching_, ceiling_ - workers_) : 0;
}

std::uint64_t worker_pacing::reach() const noexcept {
    const std::uint64_t most = is_clogged() ? ceiling_ : bounds_.most;
    return most - std::min<std::uint64_t>(workers_ - searching_ - returning(), most);
}

nanoseconds worker_pacing::end_sample(nanoseconds time) noexcept {
    // Capped, so that one pause is soon forgotten.
    constexpr nanoseconds longest = short_task * nanoseconds{sample_size} * remembered_samples;
    const nanoseconds span = std::exchange(sampled_, 0) + time - std::exchange(sample_began_, time);
    return std::clamp<nanoseconds>(span, 0, longest);
}

void worker_pacing::stop_clock(nanoseconds time) noexcept {
    if (sample_began_ != 0) sampled_ = end_sample(time);
    sample_began_ = 0;
    stalled_ = {};
    in_slow_hooks_ = 0;
    configure(bounds_);
}

void worker_pacing::sample(nanoseconds time) noexcept {
    if (sample_began_ == 0) sample_began_ = time;
    if (starts_ % sample_size != 0) return;
    const nanoseconds latest = end_sample(time);
    mean_sample_ += (latest - mean_sample_) / (mean_sample_ < 0 ? 1 : remembered_samples);

    // One slow sample may only be the one in which the inbox was emptied. But the mean must be low
    // too, since a few tasks may block.
    const nanoseconds mean = mean_sample_ / nanoseconds{sample_size};
    const nanoseconds best = std::min({mean_sample_, latest, std::exchange(last_sample_, latest)}) /
                             nanoseconds{sample_size};
    const bool is_tiny = mean < 4 * contended_interval;
    const bool are_cpus_busy = workers_ - searching_ >= bounds_.cpus &&
                               mean * static_cast<nanoseconds>(bounds_.cpus) < short_task;
    if (is_tiny && best < contended_interval) {
        pace_ = pace::contended;
    } else if (are_cpus_busy || (is_tiny && 2 * best < 3 * contended_interval)) {
        pace_ = pace::brisk;
    } else {
        pace_ = pace::slow;
    }
}

void worker_pacing::check(nanoseconds time) noexcept {
    are_callbacks_slow_ = in_callbacks_ > 0;
    if (mean_sample_ < 0 || sample_began_ == 0) return;
    const nanoseconds so_far = end_sample(time);
    mean_sample_ += so_far / remembered_samples;
    if (so_far > short_task * nanoseconds{sample_size} / 2) pace_ = pace::slow;
}

void worker_pacing::adapt(std::size_t asked, std::size_t runnable, nanoseconds time) noexcept {
    if (!is_elastic() || asked == 0) return;
    const std::size_t computing = runnable * std::min(workers_, 2 * bounds_.cpus) / asked;
    std::size_t wanted = std::max(workers_ + bounds_.cpus, computing) - computing;
    if (computing == 0 && in_callbacks_ + in_slow_hooks_ == 0) wanted += workers_ / 2;
    if (is_clogged()) wanted = std::min(wanted, workers_);

    if (stalled_.starts != starts_ || stalled_.since == 0) {
        stalled_ = {starts_, time};
    } else if (time - stalled_.since >= longest_stall) {
        wanted = std::max(wanted, workers_ + 1);
    }
    ceiling_ = std::clamp<std::uint64_t>(wanted, bounds_.assured, bounds_.most);
}

void worker_pacing::forget_workers() noexcept {
    const bounds limits = bounds_;
    *this = {};
    configure(limits);
}

}  // namespace taskgate::detail
