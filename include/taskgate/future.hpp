#pragma once

#include <chrono>
#include <concepts>
#include <coroutine>
#include <future>
#include <type_traits>
#include <utility>

#include <taskgate/detail/call.hpp>
#include <taskgate/detail/future_state.hpp>
#include <taskgate/errors.hpp>

namespace taskgate {

/// The result of `spawn`. It is used like `std::future`, costs no system call, and is safe to wait
/// for inside a task of any gate: the waiter lends what it holds to work that has not started.
///
/// It may outlive its gate. Destroying it neither waits nor cancels. Its const members may be
/// called from several threads at once. All but `valid` throw `std::future_error` without a state.
template <class T>
class future {
public:
    future() noexcept = default;
    explicit future(detail::future_state<T>* state) noexcept : state_{state} {}
    future(future&& other) noexcept : state_{std::exchange(other.state_, nullptr)} {}
    future& operator=(future other) noexcept {
        std::swap(state_, other.state_);
        return *this;
    }
    ~future() {
        if (state_ != nullptr) state_->abandon();
    }

    /// Waits, then returns the value or throws the exception. The future is not valid afterwards.
    T get() {
        wait();
        const future spent = std::move(*this);
        return spent.state_->take();
    }

    void wait() const { state().wait(); }

    /// Runs no work, so inside a task it may well time out.
    std::future_status wait_for(duration patience) const {
        return state().wait_for(patience) ? std::future_status::ready : std::future_status::timeout;
    }

    template <class Clock, class Duration>
    std::future_status wait_until(std::chrono::time_point<Clock, Duration> deadline) const {
        using seconds = std::chrono::duration<long double>;  // cannot overflow
        for (;;) {                                           // `Clock` may be set back meanwhile
            const seconds left =
                seconds{deadline.time_since_epoch()} - seconds{Clock::now().time_since_epoch()};
            const std::future_status status = wait_for(left);
            if (status == std::future_status::ready || !(left.count() > 0)) return status;
        }
    }

    [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }
    [[nodiscard]] bool ready() const { return state().ready(); }

    /// A task that waits settles now with `cancelled`, and this returns true. One that runs is
    /// asked to stop.
    bool cancel() const { return state().cancel(); }

    /// Calls `callback` when the future is ready, on a library thread that holds no slot of any
    /// gate. A future takes one callback.
    template <detail::storable Callback>
        requires std::invocable<std::decay_t<Callback>>
    void when_ready(Callback&& callback) {
        using call = detail::stored_call<false, std::decay_t<Callback>>;
        detail::require_not_empty(callback);
        detail::future_base& awaited = state();
        awaited.continue_with(*new detail::call_task<detail::no_result, call, false>(
            std::in_place, std::forward<Callback>(callback)));
    }

    /// `co_await` is `get` without blocking. The coroutine resumes where `when_ready` calls back,
    /// or goes straight on if the result is there.
    auto operator co_await() noexcept {
        struct awaiter {
            future& awaited;
            [[nodiscard]] bool await_ready() const { return awaited.ready(); }
            void await_suspend(std::coroutine_handle<> waiter) { awaited.when_ready(waiter); }
            T await_resume() { return awaited.get(); }
        };
        return awaiter{*this};
    }

private:
    [[nodiscard]] detail::future_state<T>& state() const {
        if (state_ == nullptr) throw std::future_error{std::future_errc::no_state};
        return *state_;
    }

    detail::future_state<T>* state_ = nullptr;
};

}  // namespace taskgate
