#pragma once

// File descriptors: owning them, waiting for them, and waking whoever waits.

#include <bitset>
#include <chrono>
#include <initializer_list>
#include <optional>
#include <utility>

namespace taskgate::detail::platform {

class owned_descriptor {
public:
    /// A negative number is none.
    explicit owned_descriptor(int number = -1) noexcept : number_{number} {}
    owned_descriptor(owned_descriptor&& other) noexcept
        : number_{std::exchange(other.number_, -1)} {}
    owned_descriptor& operator=(owned_descriptor other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~owned_descriptor();

    [[nodiscard]] int get() const noexcept { return number_; }

private:
    int number_;
};

/// Returns the result of a system call, or throws `std::system_error` with the call's name.
int checked_call(int result, const char* name);

/// Neither end blocks, or passes to another program.
struct private_pipe {
    private_pipe();

    owned_descriptor reader;
    owned_descriptor writer;
};

using readable_set = std::bitset<4>;

/// Sleeps until one of up to four descriptors is readable or closed, and says which by position.
/// Negative ones are passed over.
readable_set wait_readable(std::initializer_list<int> descriptors,
                           std::optional<std::chrono::milliseconds> patience = {}) noexcept;

/// Wakes a thread in `wait_readable`: it is readable from `ring` until `silence`.
class bell {
public:
    [[nodiscard]] int descriptor() const noexcept { return rings_.reader.get(); }
    void ring() const noexcept;
    void silence() const noexcept;

private:
    private_pipe rings_;
};

}  // namespace taskgate::detail::platform
