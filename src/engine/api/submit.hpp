#pragma once

#include "../scheduler/scheduler_lock.hpp"

namespace taskgate::detail {

/// The last task with a future that this thread submitted. It may be gone.
struct newest_future {
    const task* address = nullptr;
};

/// Takes a task whose extras and place are ready. It destroys the task if it throws.
void accept(gate_state& gate, task& work);

/// Throws `closed` for a caller from outside a closed gate, which may be an ancestor.
void require_open(const gate_state& gate);

/// Null `options` are the defaults. The task takes the caller's `task_local` values.
[[nodiscard]] task_extras* make_extras(gate_state& gate, const task_options* options,
                                       task_traits traits);

}  // namespace taskgate::detail
