#pragma once

#include <cstdlib>

namespace support {

/// The program that runs this one, if it was built for another processor. qemu cannot start a
/// thread in the fork of a process with threads, and keeps limits and memory of its own.
inline const char* emulator() noexcept {
    return std::getenv("TASKGATE_TEST_EMULATOR");  // NOLINT(concurrency-mt-unsafe): none sets it
}

inline const bool is_emulated = emulator() != nullptr;

/// A number of repetitions that would take an emulator many seconds.
inline unsigned tenth_if_emulated(unsigned full) noexcept { return is_emulated ? full / 10 : full; }

}  // namespace support
