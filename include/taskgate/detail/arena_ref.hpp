#pragma once

#include <cstddef>

namespace taskgate::detail {

template <class Arena>
concept tbb_arena = requires(Arena& arena) {
    Arena::automatic;
    arena.max_concurrency();
    arena.terminate();
};

/// A `tbb::task_arena*`. The class lives in a versioned namespace, so it cannot be declared here,
/// and its header would double the time that users spend compiling.
class arena_ref {
public:
    constexpr arena_ref(std::nullptr_t = nullptr) noexcept {}

    template <tbb_arena Arena>
    constexpr arena_ref(Arena* arena) noexcept : arena_{arena} {}

    constexpr explicit operator bool() const noexcept { return arena_ != nullptr; }

    template <tbb_arena Arena>
    [[nodiscard]] Arena& as() const noexcept {
        return *static_cast<Arena*>(arena_);
    }

private:
    void* arena_ = nullptr;
};

}  // namespace taskgate::detail
