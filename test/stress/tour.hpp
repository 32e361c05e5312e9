#pragma once

// Short scenes that between them use every verb and policy, and know exactly what must run.

#include <span>

#include "sabotage.hpp"

namespace stress {

class stage;

struct scene {
    const char* name;
    void (*play)(stage&);
};

/// The first is the shortest way to run a task.
[[nodiscard]] std::span<const scene> scenes();

/// Plays the scene on a new gate while `length` requests for `lacking` are refused, from the `nth`
/// on. It may be cut short by `std::bad_alloc` or `std::system_error`. Whatever was accepted must
/// still run, and the gate must be whole afterwards. Returns whether anything was refused.
bool play_despite(const scene& which, shortage& lacking, long nth, long length);

/// Plays every scene to its end.
void play_every_scene();

}  // namespace stress
