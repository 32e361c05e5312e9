#pragma once

#include <utility>

namespace race {

/// The scenarios form a list, in the order of their definition.
struct scenario {
    scenario(const char* title, void (*code)()) noexcept : name{title}, body{code} {
        *std::exchange(end, &next) = this;
    }

    const char* name;
    void (*body)();
    const scenario* next = nullptr;

    static constinit inline const scenario* first = nullptr;
    static constinit inline const scenario** end = &first;
};

}  // namespace race

/// Defines the scenario "area/name". Its file is scenarios/area.cpp.
#define SCENARIO(area, name)                                                           \
    static void area##_##name();                                                       \
    static const race::scenario area##_##name##_entry{#area "/" #name, area##_##name}; \
    static void area##_##name()
