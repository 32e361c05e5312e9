# A user's project. `run` configures it outside the checkout, once for each way in.

cmake_minimum_required(VERSION 4.4)
project(consumer CXX)
enable_testing()

if(TASKGATE_GIT_URL)
    include(FetchContent)
    FetchContent_Declare(taskgate GIT_REPOSITORY ${TASKGATE_GIT_URL} GIT_TAG main)
    FetchContent_MakeAvailable(taskgate)
elseif(TASKGATE_CHECKOUT)
    add_subdirectory(${TASKGATE_CHECKOUT} taskgate)
else()
    find_package(taskgate 0.3 REQUIRED)
    find_package(taskgate 0.3 REQUIRED COMPONENTS redis)
endif()

foreach(setting CMAKE_BUILD_TYPE CMAKE_CXX_STANDARD CMAKE_CXX_EXTENSIONS CMAKE_CXX_SCAN_FOR_MODULES
                BUILD_TESTING CPACK_GENERATOR doctest_DIR benchmark_DIR)
    if(NOT "${${setting}}" STREQUAL "")
        message(FATAL_ERROR "taskgate has set ${setting}")
    endif()
endforeach()

# leaks.py knows these files by name, and would report the scanner's flags.
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_executable(consumer main.cpp)
target_compile_definitions(consumer PRIVATE WITH_REDIS)
target_link_libraries(consumer PRIVATE taskgate::redis)
add_test(NAME consumer COMMAND consumer)

add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE taskgate::taskgate)
target_link_options(plugin PRIVATE LINKER:--no-undefined)
add_executable(plugin_host plugin_host.cpp)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})
add_test(NAME plugin COMMAND plugin_host $<TARGET_FILE:plugin>)
