#pragma once

// What the public headers need of the compiler and its standard library. CMake and Meson compile
// this file at configure time, so it is the one definition of the minimum versions.

#include <version>

// Apple numbers its Clang differently, so there only the version of libc++ is checked.
#if (defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 16) ||                       \
    (defined(__clang__) && !defined(__apple_build_version__) && __clang_major__ < 20) || \
    (defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 15) ||                              \
    (defined(_LIBCPP_VERSION) && _LIBCPP_VERSION < 200000)
#error "taskgate needs GCC 16, or Clang 20 with libstdc++ 15 or libc++ 20, or later versions"
#elif __cplusplus <= 202002L && !(defined(_MSVC_LANG) && _MSVC_LANG > 202002L)
#error "taskgate needs C++23: compile with -std=c++23"
#endif

// Marks an exception class. libc++ tells types apart by address, so a program that hid its own copy
// of one could not catch what the shared library throws.
#if defined(__GNUC__) && !defined(_WIN32)
#define TASKGATE_VISIBLE [[gnu::visibility("default")]]
#else
#define TASKGATE_VISIBLE
#endif
