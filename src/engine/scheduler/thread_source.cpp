#include "thread_source.hpp"

#include <algorithm>
#include <utility>

#include "../../runtime/arena.hpp"
#include "../../runtime/timer.hpp"

namespace taskgate::detail {
namespace {

std::optional<std::uint64_t> most_threads(const gate_options& options) {
    const std::uint64_t asked = options.max_threads.value_or(unlimited).value();
    if (options.arena) return std::min<std::uint64_t>(asked, width_of(options.arena));
    return options.max_threads ? std::optional{asked} : std::nullopt;
}

}  // namespace

thread_source::thread_source(const gate_options& options, job& worker_job, bool keeps_timer)
    : arena_{options.arena},
      has_own_{options.threads.has_value()},
      keeps_timer_{keeps_timer},
      most_{most_threads(options)},
      worker_job_{worker_job},
      cache_{thread_cache::acquire(platform::current_environment())} {
    if (keeps_timer_) timer::hold_at_rank(rank_of(cache_.environment().priority));
}

thread_source::~thread_source() {
    if (own_) own_->stop(false);
    if (keeps_timer_) timer::let_go();
    cache_.release();
}

void thread_source::start_own(thread_options options, std::size_t count,
                              own_threads::error_handler report) {
    own_ = std::make_shared<own_threads>(std::move(options), worker_job_, std::move(report));
    own_->start(count);
}

void thread_source::hold() {
    if (holds_) return;
    cache_.hold();
    holds_ = true;
}

bool thread_source::try_hold() noexcept {
    try {
        hold();
        return true;
    } catch (...) {
        return false;
    }
}

bool thread_source::try_enqueue_in_arena() noexcept {
    try {
        enqueue(arena_, worker_job_);
        return true;
    } catch (...) {
        return false;
    }
}

std::size_t thread_source::withdraw_workers() noexcept {
    if (arena_) return 0;
    return own_ ? own_->withdraw() : cache_.withdraw(worker_job_);
}

void thread_source::launch_workers(std::size_t count) noexcept {
    own_ ? own_->launch(count) : cache_.launch(worker_job_, count);
}

void thread_source::before_fork() noexcept {
    if (own_) own_->before_fork();
}

void thread_source::after_fork(bool is_child) noexcept {
    if (own_) own_->after_fork(is_child);
    if (!is_child) return;
    holds_ = false;
    if (keeps_timer_) timer::hold();
}

}  // namespace taskgate::detail
