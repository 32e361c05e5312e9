find_package(benchmark CONFIG QUIET)
find_path(TASKGATE_ASIO_INCLUDE_DIR asio.hpp)
find_path(TASKGATE_MOODYCAMEL_INCLUDE_DIR blockingconcurrentqueue.h
          PATH_SUFFIXES concurrentqueue concurrentqueue/moodycamel)
if(NOT benchmark_FOUND OR NOT TASKGATE_ASIO_INCLUDE_DIR OR NOT TASKGATE_MOODYCAMEL_INCLUDE_DIR
   OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    message(STATUS "taskgate: skipping the benchmarks, which need Google Benchmark, Asio, "
                   "moodycamel's queue and Linux")
    return()
endif()
find_package(Threads REQUIRED)
find_package(TBB CONFIG REQUIRED COMPONENTS tbb)

add_library(taskgate_bench_harness STATIC harness.cpp pause.cpp)
target_compile_features(taskgate_bench_harness PUBLIC cxx_std_23)
target_compile_definitions(taskgate_bench_harness PRIVATE
    TASKGATE_BENCH_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
    TASKGATE_BENCH_LINKAGE="$<IF:$<BOOL:${BUILD_SHARED_LIBS}>,shared,static>")
target_include_directories(taskgate_bench_harness SYSTEM PUBLIC
    ${TASKGATE_ASIO_INCLUDE_DIR} ${TASKGATE_MOODYCAMEL_INCLUDE_DIR})
target_link_libraries(taskgate_bench_harness PUBLIC benchmark::benchmark TBB::tbb ${CMAKE_DL_LIBS})
taskgate_warnings(taskgate_bench_harness)

find_package(folly CONFIG QUIET)
if(folly_FOUND)
    # Folly's package needs these two and does not find them.
    find_package(gflags CONFIG REQUIRED)
    find_package(glog CONFIG REQUIRED)
    target_compile_definitions(taskgate_bench_harness INTERFACE TASKGATE_BENCH_FOLLY)
    target_link_libraries(taskgate_bench_harness INTERFACE Folly::folly glog::glog)
endif()
find_package(Taskflow CONFIG QUIET)
if(Taskflow_FOUND)
    target_compile_definitions(taskgate_bench_harness INTERFACE TASKGATE_BENCH_TASKFLOW)
    target_link_libraries(taskgate_bench_harness INTERFACE Taskflow::Taskflow)
endif()

# A program for each suite, so that running one builds no other.
foreach(suite trivial ranges work latency memory flow waits admission services observers shapes
              jobs)
    add_executable(bench_${suite} ${suite}.cpp)
    target_link_libraries(bench_${suite} PRIVATE taskgate_bench_harness taskgate::taskgate)
    taskgate_warnings(bench_${suite})
endforeach()
target_sources(bench_jobs PRIVATE jobs/parse.cpp jobs/walk.cpp jobs/client.cpp)

if(TARGET taskgate::redis AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/redis/CMakeLists.txt)
    add_subdirectory(redis)
endif()
