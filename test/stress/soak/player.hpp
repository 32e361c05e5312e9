#pragma once

#include <cstdint>

#include "site.hpp"

namespace stress {

/// Tasks that were offered to a gate, and gates that were made, in this process.
inline tally tasks_offered;
inline tally gates_made;

/// A thread of the soak, or a task of `depth` 1 or more.
struct player {
    dice roll;
    int depth = 0;
    /// Only for a thread.
    int number = 0;
    long posts = 0;
    taskgate::detail::arena_ref arena{};
};

[[nodiscard]] shape random_shape(player& me);

/// One episode on a gate that others may be using. A task plays only on its own gate.
void play(player& me, site& at);

/// Makes a gate, uses it briefly and ends it in one of several ways. With no other traffic to make
/// up for it, a lost wake-up hangs here.
void play_alone(player& me);

}  // namespace stress
