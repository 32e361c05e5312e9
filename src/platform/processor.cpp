// The platform layer, as far as it depends on the processor.

#include <cfenv>

#ifdef _MSC_VER
#include <intrin.h>

#include <cfloat>
#endif

#include "native.hpp"
#include "thread.hpp"

namespace taskgate::detail::platform {

#if defined(_MSC_VER)

void relax(int times) noexcept {
#ifdef _M_ARM64
    for (; times > 0; --times) __isb(_ARM64_BARRIER_SY);
#else
    for (; times > 0; --times) _mm_pause();
#endif
}

std::uint64_t native::floating_point_mode() noexcept { return _control87(0, 0); }

void native::set_floating_point_mode(std::uint64_t mode) noexcept {
    _clearfp();  // an old flag would trap once unmasked
    _control87(static_cast<unsigned>(mode), _MCW_EM | _MCW_RC | _MCW_DN);
}

#elif defined(__x86_64__)

void relax(int times) noexcept {
    for (; times > 0; --times) __builtin_ia32_pause();
}

std::uint64_t native::floating_point_mode() noexcept {
    constexpr std::uint32_t status_flags = 0x3f;
    std::uint16_t x87 = 0;
    asm volatile("fnstcw %0" : "=m"(x87));
    return std::uint64_t{x87} << 32 | (__builtin_ia32_stmxcsr() & ~status_flags);
}

void native::set_floating_point_mode(std::uint64_t mode) noexcept {
    const auto x87 = static_cast<std::uint16_t>(mode >> 32);
    asm volatile("fnclex; fldcw %0" : : "m"(x87));  // an old flag would trap once unmasked
    __builtin_ia32_ldmxcsr(static_cast<std::uint32_t>(mode));
}

#elif defined(__aarch64__)

void relax(int times) noexcept {
    for (; times > 0; --times) asm volatile("isb");
}

std::uint64_t native::floating_point_mode() noexcept {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void native::set_floating_point_mode(std::uint64_t mode) noexcept {
    asm volatile("msr fpcr, %0" : : "r"(mode));
}

#else

void relax(int /*times*/) noexcept {}

std::uint64_t native::floating_point_mode() noexcept {
    return static_cast<std::uint64_t>(std::fegetround());
}

void native::set_floating_point_mode(std::uint64_t mode) noexcept {
    std::fesetround(static_cast<int>(mode));
}

#endif

}  // namespace taskgate::detail::platform
