#include "sabotage.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <ctime>
#include <new>
#include <string_view>

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.hpp"

#ifdef TASKGATE_TEST_THREAD_SANITIZED
#include <oneapi/tbb/parallel_for.h>
#include <sanitizer/tsan_interface.h>
#endif

namespace {

template <class Function>
Function* original(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// Not the watchdog, which may still be starting.
bool is_under_test() noexcept {
    std::array<char, 16> name{};
    prctl(PR_GET_NAME, name.data());
    return gettid() == getpid() || std::string_view{name.data()}.starts_with("taskgate");
}

}  // namespace

bool stress::shortage::refuses() noexcept {
    const long length = length_.load(relaxed);
    if (length == 0 || !is_under_test()) return false;
    const long left = countdown_.fetch_sub(1, relaxed) - 1;
    return left <= 0 && -left < length;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
extern "C" {

// The linker's --wrap sends calls of `taskgate::detail::allocate_block` here, all but those within
// a shared library.
void* __real__ZN8taskgate6detail14allocate_blockEm(std::size_t size);
void* __wrap__ZN8taskgate6detail14allocate_blockEm(std::size_t size) {
    if (stress::memory_shortage.refuses()) throw std::bad_alloc{};
    return __real__ZN8taskgate6detail14allocate_blockEm(size);
}

using thread_starter = int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
using clock_reader = int(clockid_t, timespec*);

#ifdef __GLIBC__
constexpr bool libc_says_noexcept = true;
[[gnu::weak]] thread_starter __interceptor_pthread_create;  // a sanitizer must see each thread

static thread_starter* real_pthread_create() {
    return &__interceptor_pthread_create != nullptr ? &__interceptor_pthread_create
                                                    : original<thread_starter>("pthread_create");
}
static clock_reader* real_clock_gettime() { return original<clock_reader>("clock_gettime"); }
#else
// A static program has no next library, but musl's functions have a second name.
constexpr bool libc_says_noexcept = false;
[[gnu::weak]] thread_starter __pthread_create;
[[gnu::weak]] clock_reader __clock_gettime;

static thread_starter* real_pthread_create() {
    return &__pthread_create != nullptr ? &__pthread_create
                                        : original<thread_starter>("pthread_create");
}
static clock_reader* real_clock_gettime() {
    return &__clock_gettime != nullptr ? &__clock_gettime : original<clock_reader>("clock_gettime");
}
#endif

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) noexcept(libc_says_noexcept) {
    static thread_starter* const start = real_pthread_create();
    return stress::thread_shortage.refuses() ? EAGAIN : start(thread, attributes, body, argument);
}

int clock_gettime(clockid_t clock, timespec* time) noexcept(libc_says_noexcept) {
    static auto* const read = real_clock_gettime();
    const int result = read(clock, time);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
        time->tv_sec += stress::wall_clock_error.load(std::memory_order_relaxed).count();
    }
    return result;
}

#ifndef TASKGATE_TEST_SANITIZED
void* mmap(void* at, std::size_t size, int access, int flags, int file,
           off_t offset) noexcept(libc_says_noexcept) {
    if (!stress::memory_shortage.refuses()) {
        // Not mmap64: with 64-bit file offsets, Meson's default, that names this very function.
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        return reinterpret_cast<void*>(syscall(SYS_mmap, at, size, access, flags, file, offset));
    }
    errno = ENOMEM;
    return MAP_FAILED;  // NOLINT(performance-no-int-to-ptr)
}
#endif

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#ifndef TASKGATE_TEST_THREAD_SANITIZED
// None is inlined, or the compiler would see `free` paired with `new`.

[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
    void* memory = nullptr;
    if (stress::memory_shortage.refuses() ||
        posix_memalign(&memory, std::max(static_cast<std::size_t>(alignment), sizeof(void*)),
                       size) != 0) {
        throw std::bad_alloc{};
    }
    return memory;
}
[[gnu::noinline]] void* operator new(std::size_t size) {
    return operator new(size, std::align_val_t{alignof(std::max_align_t)});
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
    std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
    std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/,
                                       std::align_val_t /*alignment*/) noexcept {
    std::free(memory);
}
#endif

#ifdef TASKGATE_TEST_THREAD_SANITIZED
// The sanitizer cannot see that a oneTBB built without it spawns a piece of an algorithm before
// another thread steals it. These repeat that order where it can, within one call of an algorithm.
// A stolen piece asks for its slot before it reads what its parent wrote.
namespace tbb::detail::r1 {

void spawn(d1::task& piece, d1::task_group_context& call) {
    static auto* const own = original<void(d1::task&, d1::task_group_context&)>(
        "_ZN3tbb6detail2r15spawnERNS0_2d14taskERNS2_18task_group_contextE");
    __tsan_release(&call);
    own(piece, call);
}

d1::slot_id execution_slot(const d1::execution_data* running) {
    static auto* const own = original<d1::slot_id(const d1::execution_data*)>(
        "_ZN3tbb6detail2r114execution_slotEPKNS0_2d114execution_dataE");
    if (running != nullptr) __tsan_acquire(running->context);
    return own(running);
}

}  // namespace tbb::detail::r1
#endif
