taskgate_add_test(coroutine_test API coroutine_test.cpp)

find_path(TASKGATE_ASIO_INCLUDE_DIR asio.hpp)
if(NOT TASKGATE_ASIO_INCLUDE_DIR)
    message(STATUS "taskgate: skipping the Asio tests: asio.hpp was not found")
    return()
endif()

taskgate_add_test(asio_test API asio_test.cpp)
target_include_directories(asio_test SYSTEM PRIVATE ${TASKGATE_ASIO_INCLUDE_DIR})
# GCC warns that ThreadSanitizer ignores the fences in Asio's own headers.
target_compile_options(asio_test PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)

# These are slow to compile or need Boost, so they are built only when named, as .ci/run does.
add_executable(tokens_test EXCLUDE_FROM_ALL tokens_test.cpp)
add_executable(boost_asio_test EXCLUDE_FROM_ALL asio_test.cpp tokens_test.cpp)
target_compile_definitions(boost_asio_test PRIVATE TEST_BOOST_ASIO)
add_executable(editions_test EXCLUDE_FROM_ALL editions_test.cpp)
foreach(target tokens_test boost_asio_test editions_test)
    target_link_libraries(${target} PRIVATE taskgate_doctest_main taskgate::taskgate)
    target_include_directories(${target} SYSTEM PRIVATE ${TASKGATE_ASIO_INCLUDE_DIR})
    taskgate_warnings(${target})
endforeach()
# The same code is linted with standalone Asio.
set_target_properties(boost_asio_test editions_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
