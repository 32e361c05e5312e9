#pragma once

// Where make keeps a token for each free job slot: in a pipe, or on Windows in a semaphore.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace taskgate::detail::platform {

/// One of: a named pipe, the two inherited ends of a pipe, or a semaphore's name.
struct jobserver_address {
    std::string path{};
    int reader = -1;
    int writer = -1;
    std::string semaphore{};

    bool operator==(const jobserver_address&) const = default;
};

/// Only `wait` blocks. A token is a byte, which make wants back unchanged.
class token_pool {
public:
    token_pool() = default;
    token_pool(const token_pool&) = delete;
    token_pool& operator=(const token_pool&) = delete;
    virtual ~token_pool() = default;

    [[nodiscard]] virtual std::optional<char> try_take() noexcept = 0;
    virtual void give_back(char token) noexcept = 0;

    /// Sleeps until `interrupt` or, if `for_token`, until there may be a token. A semaphore cannot
    /// be watched without taking from it, so this may return one.
    [[nodiscard]] virtual std::optional<char> wait(bool for_token) noexcept = 0;
    /// Ends the current `wait`, or else the next.
    virtual void interrupt() noexcept = 0;
};

/// Tells the pipe behind the address's descriptors from any other. Nothing if there is none.
[[nodiscard]] std::optional<std::uint64_t> identify_pipe(const jobserver_address& address) noexcept;

/// Null unless the address leads to a pool that this process may use.
[[nodiscard]] std::unique_ptr<token_pool> open_token_pool(const jobserver_address& address);

}  // namespace taskgate::detail::platform
