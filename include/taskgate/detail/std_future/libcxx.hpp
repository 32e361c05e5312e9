#pragma once

// A `std::future` of libc++ that tells the gate who waits for it.
//
// The standard offers no way to learn of a wait, so a task that waited for a queued one would hang
// a full gate. libc++ calls a virtual function of the shared state in `wait` and `get` while that
// is marked as deferred, for the sake of `std::async`. Its ABI fixes that class, so it is safe to
// derive from. But timed waits return `deferred` while the mark is set, so it is set only for a
// task that was submitted from a task. It stays until the future is ready: a wait for a running
// task may later have to lend, or close a cycle, and can be heard only as it begins.
//
// libc++ clears the mark and unlocks before that call. A second waiter on a `shared_future` that
// comes just then sleeps unseen, in a loop that calls nothing of ours, and so keeps its slot.

#include <exception>
#include <future>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>

#include <taskgate/detail/future_base.hpp>

namespace taskgate::detail::libcxx {
/// Selects the specialisation below, which libc++ lets see the constructor of `std::future`.
struct access;
}  // namespace taskgate::detail::libcxx

template <>
class std::promise<taskgate::detail::libcxx::access> {
public:
    template <class T, class State>
    static future<T> future_of(State* state) {
        return future<T>{state};
    }
};

namespace taskgate::detail::libcxx {

template <class T>
using library_state =
    std::conditional_t<std::is_void_v<T>, std::__assoc_sub_state, std::__assoc_state<T>>;

template <class T>
class shared_state final : library_state<T> {
    using base = library_state<T>;

public:
    static constexpr bool publishing_moves_the_value = false;

    shared_state() = default;
    ~shared_state() override {
        if constexpr (std::is_object_v<T>) {
            if (has_value_) static_cast<T*>(storage())->~T();
        }
    }

    std::future<T> get_future(future_base& owner) {
        owner_ = &owner;
        if (is_inside_a_task()) this->__set_deferred();
        auto result = std::promise<access>::future_of<T>(static_cast<base*>(this));
        this->__release_shared();  // leaves the futures as the only owners
        return result;
    }

    template <class Produce>
    void fill(Produce&& produce) {
        if constexpr (std::is_object_v<T>) {
            ::new (storage()) T(produce());
        } else if constexpr (std::is_reference_v<T>) {
            this->__value_ = std::addressof(produce());
        } else {
            produce();
        }
        has_value_ = true;
    }

    void publish(std::exception_ptr& error) noexcept {
        const std::lock_guard lock{this->__mut_};
        this->__exception_ = std::exchange(error, nullptr);
        this->__state_ = (this->__state_ & ~deferred_mark) | ready_mark;
        this->__cv_.notify_all();
    }

private:
    static constexpr unsigned deferred_mark = base::deferred;
    static constexpr unsigned ready_mark = base::ready;

    void* storage() noexcept { return &this->__value_; }

    void __execute() override {
        {
            // libc++ has just cleared the mark, and further waiters must be heard too.
            const std::lock_guard lock{this->__mut_};
            if (!this->__is_ready()) this->__set_deferred();
        }
        owner_->wait();
    }
    void __on_zero_shared() noexcept override { owner_->abandon(); }

    future_base* owner_ = nullptr;
    bool has_value_ = false;
};

}  // namespace taskgate::detail::libcxx
