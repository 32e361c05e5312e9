find_package(doctest REQUIRED)
include(suites.cmake)

set(TASKGATE_TEST_FLAGS "" CACHE STRING "Compiler flags for the tests but not the library")
add_compile_options(${TASKGATE_TEST_FLAGS})

# Asio uses fences, which g++ warns that the thread sanitizer ignores.
if(TASKGATE_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_compile_options(-Wno-tsan)
endif()

# Tests that need one kind of system are in folders of its name.
if(WIN32)
    set(system windows)
else()
    set(system posix)
endif()

add_library(taskgate_doctest_main STATIC main.cpp ${system}/system.cpp)
target_link_libraries(taskgate_doctest_main PUBLIC doctest::doctest)
target_include_directories(taskgate_doctest_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
if(WIN32)
    target_link_libraries(taskgate_doctest_main INTERFACE ws2_32)  # for Asio
endif()

# clang 22 reports __COUNTER__ as an extension. doctest 2.5 avoids it unless told, but its
# replacement, the line number, is not unique in a unity build. doctest 2.4 includes <ciso646>, which
# libstdc++ warns about.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
        target_compile_options(taskgate_doctest_main PUBLIC -Wno-c2y-extensions)
    endif()
    if(doctest_VERSION VERSION_GREATER_EQUAL 2.5)
        target_compile_definitions(taskgate_doctest_main PUBLIC DOCTEST_COUNTER=__COUNTER__)
    else()
        target_compile_options(taskgate_doctest_main PUBLIC "-Wno-#warnings")
    endif()
endif()

taskgate_add_test(taskgate_test
    UNIT
    admission_test.cpp
    worker_pacing_test.cpp
    API
    arena_test.cpp
    backlog_test.cpp
    callable_test.cpp
    child_gate_test.cpp
    flow_test.cpp
    future_test.cpp
    gate_test.cpp
    group_test.cpp
    memory_test.cpp
    options_test.cpp
    own_threads_test.cpp
    permit_test.cpp
    policy_test.cpp
    range_test.cpp
    recipes_test.cpp
    service_limits_test.cpp
    snapshot_test.cpp
    std_future_test.cpp
    stream_test.cpp
    task_local_test.cpp
    wait_graph_test.cpp)
target_include_directories(taskgate_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
if(NOT WIN32)
    taskgate_add_suites(taskgate_test UNIT posix/int128_test.cpp)
endif()
if(LINUX)
    taskgate_add_suites(taskgate_test UNIT linux/cgroup_test.cpp)
endif()

# The part of taskgate_test that .ci/run repeats for each way of making a std::future.
add_executable(futures_test EXCLUDE_FROM_ALL arena_test.cpp callable_test.cpp future_test.cpp
               group_test.cpp recipes_test.cpp std_future_test.cpp wait_graph_test.cpp)
target_link_libraries(futures_test PRIVATE taskgate_doctest_main taskgate::taskgate)
target_include_directories(futures_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
taskgate_warnings(futures_test)
# Its files are linted as part of taskgate_test.
set_target_properties(futures_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Only libc++ could fail this, since libstdc++ tells types apart by name.
if(NOT WIN32 AND NOT CMAKE_CROSSCOMPILING)
    add_library(error_maker SHARED posix/hidden_symbols/library.cpp)
    target_include_directories(error_maker PRIVATE ${PROJECT_SOURCE_DIR}/include)
    target_compile_definitions(error_maker PRIVATE ${taskgate_definitions})
    taskgate_warnings(error_maker)
    taskgate_add_test(hidden_symbols_test API posix/hidden_symbols/hidden_symbols_test.cpp
                      LIBRARIES error_maker)
    set_target_properties(hidden_symbols_test PROPERTIES CXX_VISIBILITY_PRESET hidden)
endif()

add_subdirectory(adaptive)
add_subdirectory(observers)
add_subdirectory(asio)
if(WIN32)
    add_subdirectory(windows)
else()
    add_subdirectory(jobserver)
    add_subdirectory(redis)
    add_subdirectory(stress)
endif()
if(TASKGATE_BUILD_RACE_TESTS)
    add_subdirectory(race)
endif()
