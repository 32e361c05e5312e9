#pragma once

// A `std::future` of libstdc++ that tells the gate who waits for it.
//
// The standard offers no way to learn of a wait, so a task that waited for a queued one would hang
// a full gate. libstdc++ calls a virtual function of the shared state at the start of `wait` and
// `get`, for the sake of `std::async`. Its ABI fixes that class, so it is safe to derive from. A
// state of our own also lives inside the task's block, and is made ready without `call_once`,
// whose system call is most of what a promise costs.

#include <array>
#include <atomic>
#include <cstddef>
#include <exception>
#include <future>
#include <memory>
#include <type_traits>
#include <utility>

#include <taskgate/detail/future_base.hpp>

namespace taskgate::detail::libstdcxx {
/// Selects the specialisation below, which libstdc++ lets see its private members.
struct access;
}  // namespace taskgate::detail::libstdcxx

template <>
struct std::__future_base::_State_base::_Setter<taskgate::detail::libstdcxx::access,
                                                taskgate::detail::libstdcxx::access> {
    static void point_at(_State_base& state, _Result_base* result) noexcept {
        static_cast<void>(state._M_result.release());
        state._M_result.reset(result);
    }
    /// Releases the result to timed waits, which do not pass through the gate.
    static void make_ready(_State_base& state) noexcept {
        state._M_status._M_store_notify_all(_Status::__ready, memory_order_release);
    }
};

namespace taskgate::detail::libstdcxx {

/// Gives `std::shared_ptr` room in the task for its counts. Their end is the last future's.
template <class T>
struct count_allocator {
    using value_type = T;
    static constexpr std::size_t room = 4 * sizeof(void*);

    explicit count_allocator(void* storage_and_owner) noexcept : place{storage_and_owner} {}
    template <class Other>
    count_allocator(count_allocator<Other> other) noexcept : place{other.place} {}

    T* allocate(std::size_t /*count*/) noexcept {
        static_assert(sizeof(T) <= room);
        static_assert(alignof(T) <= alignof(void*));
        return static_cast<T*>(place);
    }
    void deallocate(T* counts, std::size_t count) noexcept;
    bool operator==(const count_allocator& other) const noexcept = default;

    void* place;
};

struct counts_and_owner {
    alignas(void*) std::array<std::byte, count_allocator<void*>::room> counts;
    future_base* owner;
};

template <class T>
void count_allocator<T>::deallocate(T* /*counts*/, std::size_t /*count*/) noexcept {
    static_cast<counts_and_owner*>(place)->owner->abandon();
}

/// The part that does not depend on the result's type.
class hooked_state : std::__future_base::_State_base {
    using base = std::__future_base::_State_base;
    using internals = base::_Setter<access, access>;

public:
    hooked_state() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero `shared_`
    ~hooked_state() override { internals::point_at(*this, nullptr); }

    std::shared_ptr<base> share(future_base& owner, std::__future_base::_Result_base& result) {
        shared_.owner = &owner;
        internals::point_at(*this, &result);
        return {static_cast<base*>(this), [](base* /*part_of_the_task*/) {},
                count_allocator<base>{&shared_}};
    }
    void make_ready() noexcept { internals::make_ready(*this); }

private:
    void _M_complete_async() override { shared_.owner->wait(); }
    /// A timed wait asks this if the result is not ready.
    [[nodiscard]] bool _M_is_deferred_future() const override { return note_timed_wait(), false; }

    counts_and_owner shared_;
};

template <class T>
class shared_state {
public:
    static constexpr bool publishing_moves_the_value = false;

    shared_state() = default;
    shared_state(const shared_state&) = delete;
    shared_state& operator=(const shared_state&) = delete;
    ~shared_state() {
        if constexpr (std::is_object_v<T>) {
            if (has_value_) result_._M_value().~T();
        }
    }

    std::future<T> get_future(future_base& owner) {
        // A future is nothing but this pointer, so the two are pointer-interconvertible. Its
        // constructor would copy that, and cost three atomic instructions.
        using pointer = std::shared_ptr<std::__future_base::_State_base>;
        static_assert(std::is_standard_layout_v<std::future<T>> &&
                      sizeof(std::future<T>) == sizeof(pointer));
        std::future<T> made;
        *reinterpret_cast<pointer*>(&made) = state_.share(owner, result_);
        return made;
    }

    template <class Produce>
    void fill(Produce&& produce) {
        if constexpr (std::is_object_v<T>) {
            // `_M_set` would move the value, so it is made in place, and destroyed here.
            ::new (static_cast<void*>(std::addressof(result_._M_value()))) T(produce());
            if constexpr (!std::is_trivially_destructible_v<T>) has_value_ = true;
        } else if constexpr (std::is_reference_v<T>) {
            result_._M_set(produce());
        } else {
            produce();
        }
    }

    void publish(std::exception_ptr& error) noexcept {
        if (error) result_._M_error = std::move(error);
        state_.make_ready();
    }

private:
    hooked_state state_;
    [[no_unique_address]] std::__future_base::_Result<T> result_;
    bool has_value_ = false;
};

}  // namespace taskgate::detail::libstdcxx
