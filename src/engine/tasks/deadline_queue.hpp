#pragma once

#include <cstddef>

#include "../../base/heap.hpp"
#include "../../base/time.hpp"
#include "../queue/task_extras.hpp"

namespace taskgate::detail {

/// One deadline a task: its expiry, its timeout or the end of its backoff.
class deadline_queue {
public:
    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] nanoseconds next() const noexcept {
        return by_time_.empty() ? never : by_time_.top()->due();
    }

    /// For a task that has none.
    void add(task_extras& extras, nanoseconds due) noexcept {
        extras.due() = due;
        by_time_.push(extras);
        ++size_;
    }
    void cancel(task_extras& extras) noexcept {
        if (!by_time_.contains(extras)) return;
        by_time_.erase(extras);
        --size_;
    }
    /// A task whose deadline has passed, which it no longer has. Null if there is none.
    [[nodiscard]] task* take_overdue(nanoseconds time) noexcept {
        if (next() > time) return nullptr;
        task_extras& first = *by_time_.top();
        cancel(first);
        return first.work;
    }

private:
    heap<task_extras, nanoseconds> by_time_;
    std::size_t size_ = 0;
};

}  // namespace taskgate::detail
