#pragma once

#include <cstddef>
#include <new>

namespace taskgate::detail {

/// Memory for small objects that one thread makes and another frees.
[[nodiscard]] void* allocate_block(std::size_t size);
void free_block(void* block, std::size_t size) noexcept;

/// Makes `new` and `delete` of a derived class use blocks.
struct pooled {
    // NOLINTNEXTLINE(misc-new-delete-overloads): the sized delete is its match
    static void* operator new(std::size_t size) { return allocate_block(size); }
    static void operator delete(void* block, std::size_t size) noexcept { free_block(block, size); }

    static void* operator new(std::size_t size, std::align_val_t alignment) {
        return ::operator new(size, alignment);
    }
    static void operator delete(void* block, std::align_val_t alignment) noexcept {
        ::operator delete(block, alignment);
    }
};

/// Lets the standard library use blocks.
template <class T>
struct block_allocator {
    using value_type = T;

    block_allocator() = default;
    template <class Other>
    block_allocator(block_allocator<Other> /*other*/) noexcept {}

    T* allocate(std::size_t count) {
        if constexpr (alignof(T) > __STDCPP_DEFAULT_NEW_ALIGNMENT__) {
            return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{alignof(T)}));
        } else {
            return static_cast<T*>(allocate_block(count * sizeof(T)));
        }
    }
    void deallocate(T* block, std::size_t count) noexcept {
        if constexpr (alignof(T) > __STDCPP_DEFAULT_NEW_ALIGNMENT__) {
            ::operator delete(block, std::align_val_t{alignof(T)});
        } else {
            free_block(block, count * sizeof(T));
        }
    }
    bool operator==(const block_allocator& /*other*/) const noexcept = default;
};

}  // namespace taskgate::detail
