// How unchanged code reaches the model. It is compiled with -fsanitize=thread, which puts a call at
// each access to memory, and is linked to this file in place of the sanitizer's runtime. The few
// functions through which the standard library starts and blocks threads are replaced too.

#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>

#include <linux/futex.h>
#include <pthread.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>

#include "memory.hpp"
#include "report.hpp"
#include "simulation.hpp"

#define CALLER __builtin_return_address(0)

namespace {

template <class T>
race::atomic_access access(const volatile T* atomic, int order, const void* code) {
    return {atomic, sizeof(T), static_cast<std::memory_order>(order), code};
}

template <class T>
bool compare_exchange(const race::atomic_access& atomic, T& expected, T desired, int on_failure,
                      bool is_weak) {
    std::uint64_t seen = expected;
    const bool succeeded = race::compare_exchange(
        atomic, seen, desired, static_cast<std::memory_order>(on_failure), is_weak);
    expected = static_cast<T>(seen);
    return succeeded;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)

#define PLAIN_HOOKS(prefix, size)                                                        \
    void __tsan_##prefix##read##size(void* at) { race::memory::read(at, size, CALLER); } \
    void __tsan_##prefix##write##size(void* at) { race::memory::write(at, size, CALLER); }

#define MODIFY_HOOK(bits, T, name, how)                                           \
    T __tsan_atomic##bits##_##name(volatile T* at, T operand, int order) {        \
        return static_cast<T>(                                                    \
            race::modify(access(at, order, CALLER), race::change::how, operand)); \
    }

#define COMPARE_HOOK(bits, T, name, is_weak)                                               \
    int __tsan_atomic##bits##_##name(volatile T* at, T* expected, T desired, int order,    \
                                     int on_failure) {                                     \
        return compare_exchange(access(at, order, CALLER), *expected, desired, on_failure, \
                                is_weak);                                                  \
    }

#define ATOMIC_HOOKS(bits, T)                                                                      \
    T __tsan_atomic##bits##_load(const volatile T* at, int order) {                                \
        return static_cast<T>(race::load(access(at, order, CALLER)));                              \
    }                                                                                              \
    void __tsan_atomic##bits##_store(volatile T* at, T value, int order) {                         \
        race::store(access(at, order, CALLER), value);                                             \
    }                                                                                              \
    T __tsan_atomic##bits##_compare_exchange_val(volatile T* at, T expected, T desired, int order, \
                                                 int on_failure) {                                 \
        compare_exchange(access(at, order, CALLER), expected, desired, on_failure, false);         \
        return expected;                                                                           \
    }                                                                                              \
    COMPARE_HOOK(bits, T, compare_exchange_strong, false)                                          \
    COMPARE_HOOK(bits, T, compare_exchange_weak, true)                                             \
    MODIFY_HOOK(bits, T, exchange, exchange)                                                       \
    MODIFY_HOOK(bits, T, fetch_add, add)                                                           \
    MODIFY_HOOK(bits, T, fetch_sub, subtract)                                                      \
    MODIFY_HOOK(bits, T, fetch_and, bit_and)                                                       \
    MODIFY_HOOK(bits, T, fetch_or, bit_or)

extern "C" {

// Else the standard library would leave out its synchronisation.
void __tsan_init() { __libc_single_threaded = 0; }

void __tsan_func_entry(void* caller) { race::enter_function(caller); }
void __tsan_func_exit() { race::leave_function(); }

PLAIN_HOOKS(, 1)
PLAIN_HOOKS(, 2)
PLAIN_HOOKS(, 4)
PLAIN_HOOKS(, 8)
PLAIN_HOOKS(, 16)
PLAIN_HOOKS(unaligned_, 2)
PLAIN_HOOKS(unaligned_, 4)
PLAIN_HOOKS(unaligned_, 8)
PLAIN_HOOKS(unaligned_, 16)

ATOMIC_HOOKS(8, std::uint8_t)
ATOMIC_HOOKS(32, std::uint32_t)
ATOMIC_HOOKS(64, std::uint64_t)

void __tsan_read_range(void* at, std::size_t size) { race::memory::read(at, size, CALLER); }
void __tsan_write_range(void* at, std::size_t size) { race::memory::write(at, size, CALLER); }
void __tsan_vptr_read(void** at) { race::memory::read(static_cast<void*>(at), sizeof *at, CALLER); }
void __tsan_vptr_update(void** at, void* /*table*/) {
    race::memory::write(static_cast<void*>(at), sizeof *at, CALLER);
}

void* __tsan_memset(void* to, int byte, std::size_t size) {
    race::memory::write(to, size, CALLER);
    return std::memset(to, byte, size);
}
void* __tsan_memmove(void* to, const void* from, std::size_t size) {
    race::memory::read(from, size, CALLER);
    race::memory::write(to, size, CALLER);
    return std::memmove(to, from, size);
}
[[gnu::alias("__tsan_memmove")]] void* __tsan_memcpy(void* to, const void* from, std::size_t size);

// A `pthread_t` is the thread's index plus one, since 0 means none.

int pthread_create(pthread_t* thread, const pthread_attr_t* /*attributes*/, void* (*body)(void*),
                   void* argument) noexcept {
    *thread = race::start_thread(body, argument) + 1;
    return 0;
}
int pthread_join(pthread_t thread, void** /*result*/) {
    race::join_thread(thread - 1);
    return 0;
}
pthread_t pthread_self() noexcept { return race::this_thread() + 1; }
int pthread_detach(pthread_t /*thread*/) noexcept { return 0; }

int sched_yield() noexcept {
    race::yield();
    return 0;
}

/// `std::future` and `std::stop_callback` wait on a futex.
long syscall(long number, ...) noexcept {
    std::va_list arguments;
    va_start(arguments, number);
    const auto* word = va_arg(arguments, const std::atomic<std::uint32_t>*);
    const int command = va_arg(arguments, int) & FUTEX_CMD_MASK;
    const int value = va_arg(arguments, int);
    const bool is_wait = command == FUTEX_WAIT && va_arg(arguments, void*) == nullptr;
    va_end(arguments);

    if (number != SYS_futex || (!is_wait && command != FUTEX_WAKE)) {
        race::fail("a system call that the model lacks", {CALLER});
    }
    if (is_wait) {
        race::park(*word, static_cast<std::uint32_t>(value), race::for_ever);
    } else {
        race::unpark(word, value);
    }
    return 0;
}

}  // extern "C"

// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)

void* operator new(std::size_t size) {
    return race::memory::allocate(size, alignof(std::max_align_t), CALLER);
}
void* operator new(std::size_t size, std::align_val_t alignment) {
    return race::memory::allocate(size, static_cast<std::size_t>(alignment), CALLER);
}
void operator delete(void* block) noexcept { race::memory::deallocate(block, CALLER); }
void operator delete(void* block, std::size_t /*size*/) noexcept {
    race::memory::deallocate(block, CALLER);
}
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
    race::memory::deallocate(block, CALLER);
}
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
    race::memory::deallocate(block, CALLER);
}
