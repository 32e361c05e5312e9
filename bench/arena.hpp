#pragma once

#include <cstddef>
#include <optional>

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

namespace bench {

/// An arena with `width` workers. oneTBB keeps one fewer than there are cores unless it is told.
class worker_arena {
    std::optional<tbb::global_control> control_;  // first, so that it outlives the arena

public:
    explicit worker_arena(std::size_t width) : arena{static_cast<int>(width), 0} {
        if (static_cast<int>(width) >= tbb::info::default_concurrency()) {
            control_.emplace(tbb::global_control::max_allowed_parallelism, width + 1);
        }
        arena.initialize();
    }

    tbb::task_arena arena;
};

}  // namespace bench
