// Ties an operation to its handler's execution context. A part of edition.hpp.

namespace taskgate::detail::TASKGATE_ASIO_EDITION {

/// An executor that counts as work has a type of its own, and composed operations use those.
template <class Executor>
using tracked = std::decay_t<decltype(asio::prefer(std::declval<const Executor&>(),
                                                   asio::execution::outstanding_work.tracked))>;

template <class... Candidates, class Erased>
asio::any_io_executor unerase(const Erased& erased) {
    asio::any_io_executor found = asio::system_executor{};
    const auto consider = [&]<class Candidate>() {
        // Asio 1.22's `target` does not check the type.
        if (erased.target_type() == typeid(Candidate)) found = *erased.template target<Candidate>();
    };
    (consider.template operator()<Candidates>(), ...);
    (consider.template operator()<tracked<Candidates>>(), ...);
    return found;
}

/// A parallel group gives each member a handler with no executor, and has no public way to its own.
/// That handler cancels the other members, which is safe only where the group's handler runs.
template <class Handler>
auto executor_of(const Handler& handler) {
    constexpr bool has_its_own = requires { handler.get_executor(); };
    constexpr bool is_in_a_group = requires { handler.state_->handler_.handler_; };
    if constexpr (is_in_a_group && !has_its_own) {
        return executor_of(handler.state_->handler_.handler_);
    } else {
        return asio::get_associated_executor(handler, asio::system_executor{});
    }
}

/// What Asio calls an operation's I/O executor: it names a context, and can queue a function. A
/// gate has none, so it is found from the handler's executor, which need do neither.
template <class Executor>
asio::any_io_executor io_executor_for(const Executor& executor) {
    using loop = asio::io_context::executor_type;
    if constexpr (asio::can_query_v<const Executor&, asio::execution::context_t> &&
                  asio::can_require_v<const Executor&, asio::execution::blocking_t::never_t>) {
        return executor;
    } else if constexpr (requires { executor.context().get_executor(); }) {  // io_context::strand
        return executor.context().get_executor();
    } else if constexpr (requires { executor.target_type(); }) {  // of an any_completion_handler
        return unerase<loop, asio::strand<loop>, asio::any_io_executor::base_type,
                       asio::strand<asio::any_io_executor>, asio::thread_pool::executor_type,
                       asio::strand<asio::thread_pool::executor_type>>(executor);
    } else {
        return asio::system_executor{};
    }
}

/// Knows the unfinished operations of one execution context, to end them when it is destroyed.
class operation_service final : public asio::execution_context::service {
public:
    using key_type = operation_service;

    struct entry {
        virtual ~entry() = default;
        virtual void abandon() = 0;
    };

    explicit operation_service(asio::execution_context& owner) : service{owner} {}
    /// A context that is already shutting down makes a service without ever shutting that down.
    ~operation_service() override { shutdown(); }

    static operation_service& of(const asio::any_io_executor& executor) {
        asio::execution_context& context = asio::query(executor, asio::execution::context);
        if (asio::has_service<operation_service>(context)) {
            return asio::use_service<operation_service>(context);
        }
        // Services shut down newest first. That of strands empties queues to which a library thread
        // may post until this one has shut down, so it must be older.
        static_cast<void>(asio::make_strand(executor));
        auto& made = asio::use_service<operation_service>(context);
#if defined(ASIO_HAS_IOCP) || defined(BOOST_ASIO_HAS_IOCP)
        // On Windows a context that is shutting down waits for its work, so the destructor would
        // come too late. Such a context destroys a handler without running it.
        auto shut_down = [](operation_service* late) { late->shutdown(); };
        std::unique_ptr<operation_service, decltype(shut_down)> unless_run{&made, shut_down};
        asio::post(executor, [unless_run = std::move(unless_run)]() mutable {
            static_cast<void>(unless_run.release());
        });
#endif
        return made;
    }

    /// False once the context is being destroyed, as a handler's destructor may find it.
    [[nodiscard]] bool try_add(std::shared_ptr<entry> operation) {
        const std::lock_guard lock{mutex_};
        return !is_shut_down_ && unfinished_.insert(std::move(operation)).second;
    }

    void remove(const std::shared_ptr<entry>& operation) {
        const std::lock_guard lock{mutex_};
        unfinished_.erase(operation);
    }

private:
    void shutdown() override {
        std::unique_lock lock{mutex_};
        is_shut_down_ = true;
        const auto operations = std::exchange(unfinished_, {});
        lock.unlock();
        for (const auto& operation : operations) operation->abandon();
    }

    std::mutex mutex_;
    bool is_shut_down_ = false;
    std::unordered_set<std::shared_ptr<entry>> unfinished_;
};

}  // namespace taskgate::detail::TASKGATE_ASIO_EDITION
