#include "adaptive_limit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace taskgate::detail {
namespace {

constexpr double first_limit = 4;
constexpr double largest_limit = 1e15;  // a double holds every count up to this

// Differences of logarithms, so 0.05 is about 5%.
constexpr double target_above_baseline = 0.405;  // log(1.5)
constexpr double precise_enough = 0.05;
constexpr double clear_fall = 0.1;

constexpr double fewest_samples = 16;
constexpr double most_samples = 1000;
constexpr double confidence = 3;  // standard errors

constexpr double near_target = 1.1;
constexpr double mildest_cut = 0.85;

// In windows. A new baseline is checked soon: another client's queue may have been in it, and that
// client would be crowded out.
constexpr int shortest_probe_interval = 2;
constexpr int longest_probe_interval = 32;

// Any service with a long tail times out now and then, whatever the load.
constexpr double tolerated_timeout_share = 0.04;
constexpr double tolerated_timeout_burst = 3;

// Pauses then take a thirtieth of the time. The bound is there because idleness looks like a pause.
constexpr double wait_per_pause = 30;
constexpr double longest_wait_ns = 600e9;

}  // namespace

adaptive_limit::adaptive_limit(std::uint64_t ceiling) noexcept
    : limit_{first_limit}, window_{.to_skip = first_limit} {
    set_ceiling(ceiling);
}

std::uint64_t adaptive_limit::limit() const noexcept { return static_cast<std::uint64_t>(limit_); }

void adaptive_limit::set_ceiling(std::uint64_t ceiling) noexcept {
    ceiling_ = std::max<std::uint64_t>(ceiling, 1);
    if (limit() > ceiling_) move_to(limit_);
}

void adaptive_limit::record(const sample& task) noexcept {
    measure_pause(task);
    if (task.result == sample::kind::failed) return;

    const double now = static_cast<double>(task.ended_at);
    const double log_latency = std::log(std::max(now - static_cast<double>(task.started_at), 1.0));
    if (task.result == sample::kind::overloaded) return on_overload(task, log_latency);

    recent_timeouts_ = std::max(recent_timeouts_ - tolerated_timeout_share, 0.0);
    window_.most_in_flight = std::max(window_.most_in_flight, task.in_flight);
    if (window_.to_skip > 0) {
        --window_.to_skip;
        return;
    }
    ++window_.count;
    window_.sum += log_latency;
    window_.sum_of_squares += log_latency * log_latency;
    if (window_is_complete()) move_to(next_limit(now));
}

void adaptive_limit::on_overload(const sample& task, double log_latency) noexcept {
    const bool timed_out = log_latency > baseline_ + 2 * target_above_baseline;
    if (timed_out && recent_timeouts_ < tolerated_timeout_burst) {
        ++recent_timeouts_;
        return;
    }
    if (static_cast<double>(task.started_at) >= overload_.at) {
        overload_ = {static_cast<double>(task.ended_at), limit_ / 2, true};
    }
    const double others = std::min(static_cast<double>(task.in_flight), limit_) - 1;
    limit_ = std::max({others, std::min(overload_.floor, limit_), 1.0});
    // A service that refuses most tasks is down, or has changed. That shows no edge to stay below.
    if (others < overload_.floor) {
        overload_.earns_wait = false;
        no_growth_until_ = -infinity;
    }
    limit_before_probe_.reset();
    largest_step_ = 1;
}

// `throttled` stops the gate, so its cost shows as a silence before the next task's start.
void adaptive_limit::measure_pause(const sample& task) noexcept {
    const double start = static_cast<double>(task.started_at);
    if (overload_.earns_wait && start >= overload_.at) {
        const double wait = std::min(wait_per_pause * (start - last_ended_at_), longest_wait_ns);
        no_growth_until_ = start + wait;
        overload_.earns_wait = false;
    }
    last_ended_at_ = static_cast<double>(task.ended_at);
}

bool adaptive_limit::window_is_complete() const noexcept {
    if (window_.count < std::max(limit_, fewest_samples)) return false;
    const double error = window_.standard_error();
    if (error <= precise_enough || window_.count >= most_samples) return true;
    const double from_target = std::abs(baseline_ + target_above_baseline - window_.mean());
    return !limit_before_probe_ && from_target > confidence * error;
}

double adaptive_limit::next_limit(double now) noexcept {
    // The upper end of the confidence interval, or the luckiest window would set the baseline. A
    // window that ended early may have underestimated its error too.
    const double error = window_.standard_error();
    const double at_most = window_.mean() + confidence * error * (error > precise_enough ? 2 : 1);
    const bool fell = at_most < baseline_ - clear_fall;
    baseline_ = std::min(baseline_, at_most);
    const double scale = std::exp(baseline_ + target_above_baseline - window_.mean());

    if (limit_before_probe_) {
        if (fell) return probe(shortest_probe_interval);
        const double restored_limit = *limit_before_probe_;
        limit_before_probe_.reset();
        return restored_limit;
    }
    if (scale < 1 && limit() == 1) {  // no queue of ours explains it, so the service got slower
        baseline_ = at_most;
        probe_interval_ = windows_until_probe_ = 0;
        return limit_;
    }
    const bool settled = scale < near_target || limit() == ceiling_;
    if (settled && --windows_until_probe_ < 0) return probe(2 * probe_interval_);
    if (scale >= 1) return grown(scale, now);

    // Growth starts slowly after a cut, or it would fill the gap that another client's probe makes.
    largest_step_ = 1;
    return limit_ * std::clamp(scale, 0.5, mildest_cut);
}

double adaptive_limit::probe(int next_interval) noexcept {
    probe_interval_ = std::clamp(next_interval, shortest_probe_interval, longest_probe_interval);
    windows_until_probe_ = probe_interval_;
    limit_before_probe_ = limit_;
    return limit_ / 2;
}

double adaptive_limit::grown(double scale, double now) noexcept {
    // A limit that the tasks do not fill has not been tested.
    const bool untested = limit_ > 2 * static_cast<double>(window_.most_in_flight);
    if (untested || overload_.earns_wait || now < no_growth_until_) return limit_;
    const double step = std::clamp(limit_ * (std::min(scale, 2.0) - 1), 1.0, largest_step_);
    largest_step_ = std::min(2 * largest_step_, largest_limit);
    return limit_ + step;
}

void adaptive_limit::move_to(double limit) noexcept {
    limit = std::clamp(limit, 1.0, std::min(static_cast<double>(ceiling_), largest_limit));
    window_ = {.to_skip = std::max(limit, limit_)};
    limit_ = limit;
}

double adaptive_limit::window::standard_error() const noexcept {
    const double variance = std::max(sum_of_squares - sum * mean(), 0.0) / (count - 1);
    return std::sqrt(variance / count);
}

}  // namespace taskgate::detail
