#include "reporter.hpp"

#include <atomic>
#include <cstdio>

#include <taskgate/printable.hpp>

#include "../../platform/clock.hpp"
#include "../../platform/terminal.hpp"
#include "../../runtime/user_code.hpp"

namespace taskgate::detail {
namespace {

task_event::time_point as_time_point(nanoseconds time) noexcept {
    return task_event::time_point{std::chrono::nanoseconds{time}};
}

std::string describe(const std::exception_ptr& error) {
    try {
        std::rethrow_exception(error);
    } catch (const std::exception& failure) {
        const auto* nested = dynamic_cast<const std::nested_exception*>(&failure);
        if (nested == nullptr || !nested->nested_ptr()) return failure.what();
        return failure.what() + (": " + describe(nested->nested_ptr()));
    } catch (...) {
        return "an exception that is not a std::exception";
    }
}

}  // namespace

void reporter::report(const std::exception_ptr& error) const noexcept {
    if (!on_error_) return print(error);
    try {
        on_error_(error);
    } catch (...) {
        const std::exception_ptr own = current_failure();
        print(error);
        if (own != error) print(own);
    }
}

void reporter::print(const std::exception_ptr& error) const noexcept {
    try {
        const std::string place = name_.empty() ? "" : " in gate " + name_;
        const std::string line = "taskgate: unhandled failure" + place + ": " + describe(error);
        platform::write_text(stderr, printable(line) + '\n');
    } catch (...) {
        if (platform::intercept_thread_exit()) return;
        std::fputs("taskgate: unhandled failure, and no memory to describe it\n", stderr);
    }
}

template <class Call>
void reporter::call_observer(Call call) const noexcept {
    std::exception_ptr failure;
    try {
        return call();
    } catch (...) {
        failure = current_failure();
    }
    report(failure);
}

void reporter::opened(const observed_gate& gate) const noexcept {
    call_observer([&] { observer_->on_open(gate); });
}

void reporter::closed(const observed_gate& gate) const noexcept {
    call_observer([&] { observer_->on_close(gate); });
}

template <class Tell>
void reporter::tell(const task_extras& work, nanoseconds ended_at, Tell call) const noexcept {
    call_observer([&] {
        call(task_event{
            .gate = name_,
            .name = work.name,
            .id = work.id,
            .attempt = work.started_at != 0 ? static_cast<std::uint32_t>(work.attempt) : 0,
            .queued = as_time_point(work.queued_at),
            .started = as_time_point(work.started_at),
            .ended = as_time_point(ended_at),
        });
    });
}

void reporter::queued(task_extras& work) const noexcept {
    alignas(64) static constinit std::atomic<std::uint64_t> last_id{0};  // orders nothing
    work.id = last_id.fetch_add(1, std::memory_order_relaxed) + 1;
    work.queued_at = now();
    tell(work, 0, [this](const task_event& event) { observer_->on_queued(event); });
}

void reporter::started(task_extras& work) const noexcept {
    work.started_at = now();
    tell(work, 0, [this](const task_event& event) { observer_->on_start(event); });
}

void reporter::retrying(task_extras& work) const noexcept {
    const nanoseconds ended_at = now();
    tell(work, ended_at, [this](const task_event& event) { observer_->on_retry(event); });
    work.queued_at = ended_at;
    work.started_at = 0;
}

void reporter::ended(task_extras& work, outcome result) const noexcept {
    tell(work, now(), [&](const task_event& event) { observer_->on_end(event, result); });
}

}  // namespace taskgate::detail
