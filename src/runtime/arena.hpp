#pragma once

// The library's only use of oneTBB.

#include <cstddef>

#include <taskgate/detail/arena_ref.hpp>

#include "job.hpp"

namespace taskgate::detail {

/// Lets oneTBB set itself up on the calling thread. That loads libraries, which another thread
/// could not do while this one waits for it inside `dlopen`.
void prepare_arenas();

/// Puts one of the library's threads into an arena of its own, of ordinary width. A shared arena
/// would have to be as wide as all limits together, and oneTBB's algorithms crawl in those.
void enter_own_arena() noexcept;

/// Runs `work` here, outside any oneTBB algorithm, `task_group` or exception handler that the
/// caller is in, so that their cancellation or exception does not reach it.
void run_in_own_context(job& work) noexcept;

/// Runs `work` on a worker of the user's arena.
void enqueue(arena_ref arena, job& work);
/// How many workers it has room for.
[[nodiscard]] std::size_t width_of(arena_ref arena);

}  // namespace taskgate::detail
