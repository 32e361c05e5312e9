cmake_minimum_required(VERSION 4.4)
project(taskgate VERSION 0.3.0 DESCRIPTION "Runs at most N tasks at once" LANGUAGES CXX)

option(TASKGATE_BUILD_TESTS "Build taskgate's tests" ${PROJECT_IS_TOP_LEVEL})
option(TASKGATE_BUILD_RACE_TESTS "Add the slow model-checked tests" OFF)
option(TASKGATE_BUILD_EXAMPLES "Build taskgate's examples" ${PROJECT_IS_TOP_LEVEL})
option(TASKGATE_BUILD_BENCHMARKS "Build taskgate's benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TASKGATE_REDIS "Build taskgate::redis if hiredis and liburiparser are found" ON)
option(TASKGATE_PLAIN_FUTURES "Make each std::future from a plain std::promise" OFF)
option(TASKGATE_INSTALL "Add taskgate's install rules" ${PROJECT_IS_TOP_LEVEL})

include(cmake/taskgate-check-compiler.cmake)
_taskgate_check_compiler(${PROJECT_SOURCE_DIR}/include compiler_error)
if(compiler_error)
    message(FATAL_ERROR "${compiler_error}")
endif()

# No source imports a module, and CMake leaves each source that it scans out of a unity build.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(PROJECT_IS_TOP_LEVEL)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
    endif()
    if(NOT DEFINED CMAKE_CXX_STANDARD)
        set(CMAKE_CXX_STANDARD 23)
    endif()
    set(CMAKE_CXX_EXTENSIONS OFF)
    # On any macOS 14, the compiler builds for 14.0 unless it is told. Darwin 23.4 is macOS 14.4.
    if(APPLE AND NOT CMAKE_OSX_DEPLOYMENT_TARGET AND CMAKE_SYSTEM_VERSION VERSION_GREATER_EQUAL 23.4
       AND CMAKE_SYSTEM_VERSION VERSION_LESS 24)
        set(CMAKE_OSX_DEPLOYMENT_TARGET 14.4)
    endif()
    # Windows looks for a program's DLLs beside it.
    if(WIN32 AND NOT CMAKE_RUNTIME_OUTPUT_DIRECTORY)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    endif()
    include(cmake/sanitizers.cmake)
endif()

include(cmake/targets.cmake)

# Not in src/: imported targets are visible only in and below the directory that finds them.
find_package(Threads REQUIRED)
find_package(TBB 2021.8 CONFIG REQUIRED COMPONENTS tbb)

add_subdirectory(src)

if(TASKGATE_INSTALL)
    include(cmake/install.cmake)
    if(PROJECT_IS_TOP_LEVEL)
        include(cmake/packaging.cmake)
    endif()
endif()
if(TASKGATE_BUILD_TESTS)
    enable_testing()
    add_subdirectory(test)
endif()
if(TASKGATE_BUILD_EXAMPLES)
    add_subdirectory(examples)
endif()
if(TASKGATE_BUILD_BENCHMARKS)
    add_subdirectory(bench)
endif()
