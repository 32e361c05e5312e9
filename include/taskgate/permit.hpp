#pragma once

#include <optional>
#include <utility>

#include <taskgate/detail/engine.hpp>
#include <taskgate/future.hpp>

namespace taskgate {

namespace detail {
struct permit_state;
}

/// A slot of a gate, held for the caller's own use until it is released or destroyed, on any
/// thread. It may outlive the gate.
class permit {
public:
    permit() noexcept = default;
    explicit permit(detail::permit_state* state) noexcept : state_{state} {}
    permit(permit&& other) noexcept : state_{std::exchange(other.state_, nullptr)} {}
    permit& operator=(permit other) noexcept {
        std::swap(state_, other.state_);
        return *this;
    }
    ~permit() { release(); }

    /// Does nothing if no slot is held.
    void release() noexcept;
    explicit operator bool() const noexcept { return state_ != nullptr; }

private:
    detail::permit_state* state_ = nullptr;
};

namespace detail {
[[nodiscard]] future<permit> request_permit(const route& to);
[[nodiscard]] permit acquire_permit(const route& to);
[[nodiscard]] std::optional<permit> try_acquire_permit(const route& to, duration patience);
}  // namespace detail

}  // namespace taskgate
