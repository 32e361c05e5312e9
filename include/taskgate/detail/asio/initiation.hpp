// Starts an operation with any completion token. A part of edition.hpp.
//
// `cancel_after` and `cancel_at` would make their timer on the initiation's executor, before the
// handler is known. A gate could offer only the system's, where the timer would race with the
// completion and outlive the handler's context. So these tokens are unwrapped, and the operation
// runs their timers in that context.

namespace taskgate::detail::TASKGATE_ASIO_EDITION {

using default_token = asio::default_completion_token_t<asio::system_executor>;

template <class T>
struct initiation {
    using executor_type = asio::system_executor;

    /// Only a timed token that could not be unwrapped calls this.
    [[nodiscard]] executor_type get_executor() const noexcept {
        static_assert(!std::is_same_v<T, T>,
                      "taskgate: a gate has no executor for this timer. Pass cancel_after or "
                      "cancel_at as the outermost token of async_submit or async_acquire, or give "
                      "it a timer: cancel_after(timer, timeout, token)");
        return {};
    }

    template <class Handler, class Request>
    void operator()(Handler&& handler, Request request) const {
        std::make_shared<operation<T, std::decay_t<Handler>>>(std::forward<Handler>(handler))
            ->start(request, honoured, deadlines);
    }

    asio::cancellation_type honoured;
    std::vector<deadline> deadlines{};
};

#ifdef TASKGATE_ASIO_HAS_TIMED_TOKENS

/// `expiry` is a time point, or a duration from the operation's start.
template <class Clock, class Traits, class Expiry>
deadline make_deadline(Expiry expiry, asio::cancellation_type type) {
    return [expiry, type](const asio::any_io_executor& executor, canceller cancel) {
        auto timer = std::make_shared<asio::basic_waitable_timer<Clock, Traits>>(executor, expiry);
        timer->async_wait([cancel = std::move(cancel), type](const auto& aborted) {
            if (!aborted) cancel(type);
        });
        return timer;
    };
}

template <class T, class Request, class Token, class Clock, class Traits>
auto initiate(initiation<T> start, Request request,
              asio::cancel_after_t<Token, Clock, Traits> token) {
    start.deadlines.push_back(make_deadline<Clock, Traits>(token.timeout_, token.cancel_type_));
    return initiate(std::move(start), std::move(request), std::move(token.token_));
}

template <class T, class Request, class Token, class Clock, class Traits>
auto initiate(initiation<T> start, Request request, asio::cancel_at_t<Token, Clock, Traits> token) {
    start.deadlines.push_back(make_deadline<Clock, Traits>(token.expiry_, token.cancel_type_));
    return initiate(std::move(start), std::move(request), std::move(token.token_));
}

template <class T, class Request, class Clock, class Traits>
auto initiate(initiation<T> start, Request request,
              asio::partial_cancel_after<Clock, Traits> token) {
    return initiate(std::move(start), std::move(request), token(default_token{}));
}

template <class T, class Request, class Clock, class Traits>
auto initiate(initiation<T> start, Request request, asio::partial_cancel_at<Clock, Traits> token) {
    return initiate(std::move(start), std::move(request), token(default_token{}));
}

#endif

template <class T, class Request, class Token>
auto initiate(initiation<T> start, Request request, Token token) {
    return asio::async_initiate<Token, typename completion<T>::signature>(std::move(start), token,
                                                                          std::move(request));
}

template <class Token, class T>
concept token_for = asio::completion_token_for<Token, typename completion<T>::signature>;

/// A token may put off the start, so a view is kept by value. A gate or group outlives its work.
template <class Limit>
using kept = std::conditional_t<std::copy_constructible<Limit>, Limit, Limit&>;

template <class Limit, class Fn>
struct submit_request {
    auto operator()() {
        auto result = limit.try_spawn(std::move(fn));
        if (!result) throw queue_full{};
        return std::move(*result);
    }

    kept<Limit> limit;
    Fn fn;
};

template <class Limit>
struct acquire_request {
    auto operator()() { return limit.async_acquire(); }

    kept<Limit> limit;
};

}  // namespace taskgate::detail::TASKGATE_ASIO_EDITION
