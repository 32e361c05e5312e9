// A gate's verbs as Asio operations. A part of edition.hpp.
//
// Neither operation blocks, and every failure of the gate or the task goes to the handler. The
// handler runs on its associated executor, never inside the initiating call, and holds no slot.
// Until then the executor has outstanding work. If its context is destroyed first, so is the
// handler, and the work is cancelled.
//
// Tokens are taken by value because Asio 1.22 mishandles a binder that is passed as an lvalue.

// A callback suits both editions, so each needs a namespace in which a caller can name it.
namespace taskgate::inline TASKGATE_ASIO_EDITION {

/// Runs `fn` in a gate, a group or a view of either, and completes with
/// `(std::exception_ptr, result)`, or the first alone for `void`. A result that has no default
/// value, such as a reference, comes in a `std::optional`.
///
/// Fails with `queue_full` where `submit` would block. Terminal or partial cancellation acts as
/// `future::cancel`.
template <class Limit, detail::callable_with Fn, class T = detail::result_t<Fn>,
          detail::TASKGATE_ASIO_EDITION::token_for<T> Token =
              detail::TASKGATE_ASIO_EDITION::default_token>
    requires requires(Limit& limit, Fn&& fn) { limit.try_spawn(std::forward<Fn>(fn)); }
auto async_submit(Limit&& limit, Fn&& fn, Token token = {}) {
    using namespace detail::TASKGATE_ASIO_EDITION;
    using kind = TASKGATE_ASIO_NAMESPACE::cancellation_type;
    using request = submit_request<std::remove_reference_t<Limit>, std::decay_t<Fn>>;
    // Not `total`, which promises no side effects: the task may be half done.
    return initiate(initiation<T>{kind::terminal | kind::partial},
                    request{limit, std::forward<Fn>(fn)}, std::move(token));
}

/// Waits for a slot of a gate or its view, and completes with `(std::exception_ptr, permit)`. Any
/// kind of cancellation withdraws the request.
template <class Limit, detail::TASKGATE_ASIO_EDITION::token_for<permit> Token =
                           detail::TASKGATE_ASIO_EDITION::default_token>
    requires requires(Limit& limit) { limit.async_acquire(); }
auto async_acquire(Limit&& limit, Token token = {}) {
    using namespace detail::TASKGATE_ASIO_EDITION;
    return initiate(initiation<permit>{TASKGATE_ASIO_NAMESPACE::cancellation_type::all},
                    acquire_request<std::remove_reference_t<Limit>>{limit}, std::move(token));
}

}  // namespace taskgate::inline TASKGATE_ASIO_EDITION
