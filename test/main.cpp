#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

// ThreadSanitizer cannot see the ordering inside libraries that were built without it: libstdc++'s
// count of an exception's owners, and oneTBB's reuse of the blocks that carry enqueued work. These
// lines match only the end of an exception and accesses made in oneTBB's own headers.
extern "C" const char* __tsan_default_suppressions() {
    return "race:std::__exception_ptr::exception_ptr::_M_release\n"
           "race:std::runtime_error::~runtime_error\n"
           "race:std::logic_error::~logic_error\n"
           "race:oneapi/tbb/detail/_small_object_pool.h\n"
           "race_top:oneapi/tbb/task_arena.h\n"
           "race_top:oneapi/tbb/detail/_task.h\n";
}
