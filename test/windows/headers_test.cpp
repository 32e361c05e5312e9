// The public headers after all of <windows.h>, and its macros.

#undef NOMINMAX
#include <winsock2.h>  // Asio needs it to be first

#include <windows.h>

// Microsoft's headers define these for C++ too, and MinGW's do not.
#ifndef max
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define min(a, b) (((a) < (b)) ? (a) : (b))
#endif
#ifndef small
#define small char
#endif

#include <taskgate/jobserver.hpp>
#include <taskgate/taskgate.hpp>
#if __has_include(<asio.hpp>)
#include <taskgate/asio.hpp>
#endif

#include <doctest/doctest.h>

TEST_CASE("the headers survive the macros of windows.h") {
    const taskgate::gate limit{taskgate::unlimited};
    CHECK(limit.concurrency() == taskgate::unlimited);
    CHECK(limit.submit([] { return max(1, 2); }).get() == 2);
}
