// Turns a `taskgate::future` into a call of a completion handler. A part of edition.hpp.
//
// Four parties meet at an operation's mutex: the library thread that finds the future ready, the
// executor that runs the handler, whoever cancels, and whoever destroys the execution context. The
// library thread posts while it holds the mutex, so neither the handler nor the destructor can take
// the context away under it.

namespace taskgate::detail::TASKGATE_ASIO_EDITION {

using canceller = std::function<void(asio::cancellation_type)>;

/// Starts a timer that calls a canceller. The result owns the timer.
using deadline = std::function<std::shared_ptr<void>(const asio::any_io_executor&, canceller)>;

template <class T, class Handler>
class operation final : public operation_service::entry,
                        public std::enable_shared_from_this<operation<T, Handler>> {
public:
    explicit operation(Handler handler)
        : waiter_{std::allocate_shared<waiter>(asio::get_associated_allocator(handler),
                                               std::move(handler))} {}

    ~operation() override {
        if (waiter_) unbox(waiter_);  // `start` threw, or came too late
    }

    /// `request()` returns the future, or throws why there is none.
    template <class Request>
    void start(Request& request, asio::cancellation_type honoured,
               const std::vector<deadline>& deadlines) {
        const auto cancel = [weak = this->weak_from_this(),
                             honoured](asio::cancellation_type type) {
            const auto self = weak.lock();
            if (self && !!(type & honoured)) self->cancel();
        };
        const auto self = this->shared_from_this();
        // Held throughout, so that a deadline that has passed already finds the future.
        const std::lock_guard lock{mutex_};
        auto slot = asio::get_associated_cancellation_slot(waiter_->handler);
        // It is never cleared: a signal is not thread-safe, and may be gone by then.
        if (slot.is_connected()) slot.assign(cancel);
        for (const deadline& start_timer : deadlines) {
            waiter_->timers.push_back(start_timer(waiter_->io_executor, cancel));
        }
        if (!operation_service::of(waiter_->io_executor).try_add(self)) return;
        try {
            result_ = request();
            result_.when_ready([self] {
                const std::lock_guard posting{self->mutex_};
                self->post_completion();
            });
        } catch (...) {
            refusal_ = std::current_exception();
            post_completion();
        }
    }

private:
    /// All that must not outlive the execution context.
    struct waiter {
        explicit waiter(Handler&& given)
            : work{executor_of(given)},
              io_executor{io_executor_for(work.get_executor())},
              handler(std::move(given)) {}

        asio::executor_work_guard<decltype(executor_of(std::declval<const Handler&>()))> work;
        asio::any_io_executor io_executor;
        Handler handler;
        std::vector<std::shared_ptr<void>> timers;
    };

    /// Asio requires that the handler's allocator has its memory back before the handler runs, and
    /// the allocator may live in the handler.
    static waiter unbox(std::shared_ptr<waiter>& box) {
        waiter contents = std::move(*box);
        box.reset();
        return contents;
    }

    /// With the mutex held.
    void post_completion() {
        if (!waiter_) return;
        asio::post(waiter_->io_executor, [self = this->shared_from_this()] { self->complete(); });
    }

    void complete() {
        const std::lock_guard until_executors_are_dropped{dispatching_};
        std::unique_lock lock{mutex_};
        if (!waiter_) return;
        waiter waiting = unbox(waiter_);
        const auto executor = waiting.work.get_executor();
        auto call = [self = this->shared_from_this(), work = std::move(waiting.work),
                     handler = std::move(waiting.handler), result = std::move(result_),
                     refusal = std::exchange(refusal_, nullptr)]() mutable {
            self->dispatching_.lock();
            self->dispatching_.unlock();
            completion<T>::call(handler, [&]() -> T {
                if (refusal) std::rethrow_exception(std::exchange(refusal, nullptr));
                return result.get();
            });
        };
        lock.unlock();
        operation_service::of(waiting.io_executor).remove(this->shared_from_this());
        waiting.timers.clear();
        // As a rule this is the handler's executor already, and the call is direct.
        asio::dispatch(executor, std::move(call));
    }

    void cancel() {
        const std::lock_guard lock{mutex_};
        if (result_.valid()) result_.cancel();
    }

    void abandon() override {
        std::unique_lock lock{mutex_};
        if (!waiter_) return;
        const waiter dropped = unbox(waiter_);
        const future<T> result = std::move(result_);
        lock.unlock();
        if (result.valid()) result.cancel();
    }

    /// `complete` may run outside the handler's context. The handler waits here until that thread
    /// has dropped its copies of the executor, since the context may end right after the handler.
    std::recursive_mutex dispatching_;
    /// Guards the rest. Submitting and cancelling may destroy the task's captures, whose
    /// destructors may cancel again.
    std::recursive_mutex mutex_;
    std::shared_ptr<waiter> waiter_;
    future<T> result_;
    std::exception_ptr refusal_;
};

}  // namespace taskgate::detail::TASKGATE_ASIO_EDITION
