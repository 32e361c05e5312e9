#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

namespace bench {

/// A move-only task for the hand-made pools. With `std::function` they would pay for one more
/// allocation for each future.
class job {
public:
    template <std::invocable Fn>
    job(Fn fn) {
        static_assert(alignof(Fn) <= alignment);
        if constexpr (sizeof(Fn) <= room) {
            new (storage_.data()) Fn{std::move(fn)};
            consume_ = consume<Fn>;
        } else {
            *this = [boxed = std::make_unique<Fn>(std::move(fn))] { (*boxed)(); };
        }
    }
    job(job&& other) noexcept { *this = std::move(other); }
    job& operator=(job&& other) noexcept {
        consume_ = other.consume_;
        consume_(other, this);
        return *this;
    }
    ~job() = default;

    /// Runs the callable and destroys it. Every job must be run, once.
    void run() { consume_(*this, nullptr); }

private:
    static constexpr std::size_t room = 40;
    static constexpr std::size_t alignment = alignof(void*);

    template <class Fn>
    static void consume(job& from, job* move_to) {
        Fn* const fn = std::launder(reinterpret_cast<Fn*>(from.storage_.data()));
        if (move_to == nullptr) {
            (*fn)();
        } else {
            new (move_to->storage_.data()) Fn{std::move(*fn)};
        }
        std::destroy_at(fn);
    }

    void (*consume_)(job&, job*) = nullptr;
    alignas(alignment) std::array<std::byte, room> storage_;
};

}  // namespace bench
