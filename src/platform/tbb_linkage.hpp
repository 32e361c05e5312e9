#pragma once

namespace taskgate::detail::platform {

/// Is oneTBB a static library? The CMake build can tell.
#ifdef TASKGATE_STATIC_TBB
inline constexpr bool has_static_tbb = true;
#else
inline constexpr bool has_static_tbb = false;
#endif

}  // namespace taskgate::detail::platform
