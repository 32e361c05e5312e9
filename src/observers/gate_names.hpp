#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

#include "../platform/compiler.hpp"
#include "fork_safe_mutex.hpp"

namespace taskgate::detail {

/// Numbers the names of the gates that an observer hears from. Names past the limit share one
/// number, so a program that names a gate after each request cannot make the observer grow.
class gate_names {
public:
    static constexpr std::size_t limit = 256;

    gate_names() { names_[limit] = "(other)"; }

    std::size_t number_of(std::string_view name) {
        // Tried first, since a search takes as long as there are names.
        thread_local constinit std::size_t latest = 0;
        if (latest >= known_.load(std::memory_order_acquire) || names_[latest] != name) {
            latest = find_or_add(name);
        }
        return latest;
    }

    [[nodiscard]] const std::string& operator[](std::size_t number) const { return names_[number]; }

private:
    /// `among` if it is not there.
    [[nodiscard]] std::size_t find(std::string_view name, std::size_t among) const {
        std::size_t number = 0;
        while (number < among && names_[number] != name) ++number;
        return number;
    }

    TASKGATE_NOINLINE std::size_t find_or_add(std::string_view name) {
        const std::size_t known = known_.load(std::memory_order_acquire);
        const std::size_t number = find(name, known);
        return number < known || known == limit ? number : add(name);
    }

    std::size_t add(std::string_view name) {
        const std::lock_guard lock{adding_};
        const std::size_t known = known_.load(std::memory_order_relaxed);
        const std::size_t number = find(name, known);
        if (number == known && known < limit) {
            names_[number] = name;
            known_.store(known + 1, std::memory_order_release);
        }
        return number;
    }

    std::atomic<std::size_t> known_{0};  // releases the names below it, which never change again
    std::array<std::string, limit + 1> names_;
    fork_safe_mutex adding_;
};

}  // namespace taskgate::detail
