#pragma once

#include <cstdint>

#include "../base/list.hpp"
#include "../runtime/mutex.hpp"

namespace taskgate::detail {

/// A `mutex` that a forked child finds unlocked, whichever thread held it in the parent.
///
/// A fork takes these in the order of their construction, and so must whoever holds several. None
/// may be made or destroyed under one that a fork waits for.
class fork_safe_mutex : public mutex, public list_node {
public:
    /// Whether a fork waits for the holder. It must if the holder may leave data half changed. It
    /// must not if the holder may take a gate's lock, which the fork may have already.
    enum class at_fork : std::uint8_t { waits, goes_ahead };

    explicit fork_safe_mutex(at_fork rule = at_fork::waits) noexcept;
    fork_safe_mutex(const fork_safe_mutex&) = delete;
    fork_safe_mutex& operator=(const fork_safe_mutex&) = delete;
    ~fork_safe_mutex();

    const bool fork_waits;
};

}  // namespace taskgate::detail
