#pragma once

// The compiler extensions that the library uses.

#include <cstddef>
#include <cstdint>

#include "int128.hpp"

#ifdef _MSC_VER
#include <intrin.h>
#define TASKGATE_FLATTEN
#define TASKGATE_NOINLINE __declspec(noinline)
#define TASKGATE_NO_SANITIZE_THREAD
#else
/// The submit path and the worker loop are each compiled as one piece.
#define TASKGATE_FLATTEN [[gnu::flatten]]
/// Keeps what a plain task never reaches out of those pieces.
#define TASKGATE_NOINLINE [[gnu::noinline]]
#define TASKGATE_NO_SANITIZE_THREAD [[gnu::no_sanitize_thread]]
#endif

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif

namespace taskgate::detail::platform {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool has_address_sanitizer = true;
#else
inline constexpr bool has_address_sanitizer = false;
#endif

/// Starts to fetch a cache line that is about to be written. It need not exist.
inline void prefetch(const void* base, std::ptrdiff_t offset) noexcept {
    const auto address =
        reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset);
#if defined(_MSC_VER) && defined(_M_ARM64)
    __prefetch(reinterpret_cast<const void*>(address));
#elif defined(_MSC_VER)
    _m_prefetchw(reinterpret_cast<void*>(address));
#elif defined(__x86_64__)
    asm("prefetchw (%0)" : : "r"(address));  // the builtin needs a compiler flag for this form
#else
    __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
#endif
}

}  // namespace taskgate::detail::platform
