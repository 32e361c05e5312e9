find_path(RELACY_INCLUDE_DIR relacy/relacy.hpp REQUIRED)

set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE engine CONFIGURE_DEPENDS ${src}/engine/*.cpp)
file(GLOB model CONFIGURE_DEPENDS model/*.cpp)
file(GLOB scenarios CONFIGURE_DEPENDS scenarios/*.cpp)

# The sanitizer only compiles the calls in. The model answers them: see model/hooks.cpp.
add_library(taskgate_race_checked INTERFACE)
target_compile_options(taskgate_race_checked INTERFACE -fsanitize=thread -O1 -g1 -UNDEBUG)
target_compile_definitions(taskgate_race_checked INTERFACE
    TASKGATE_SYNC_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/sync.hpp")
target_include_directories(taskgate_race_checked INTERFACE ${PROJECT_SOURCE_DIR}/include ${src})
target_compile_features(taskgate_race_checked INTERFACE cxx_std_23)

add_library(taskgate_race_engine STATIC
    ${engine} ${src}/base/printable.cpp
    ${src}/runtime/own_threads.cpp ${src}/runtime/thread_cache.cpp ${src}/runtime/timer.cpp)
target_link_libraries(taskgate_race_engine PRIVATE taskgate_race_checked)
# These files are linted as part of the library.
set_target_properties(taskgate_race_engine PROPERTIES EXPORT_COMPILE_COMMANDS OFF
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_library(taskgate_race_scenarios OBJECT system.cpp ${scenarios})
target_link_libraries(taskgate_race_scenarios PRIVATE taskgate_race_checked)
taskgate_warnings(taskgate_race_scenarios)

add_executable(taskgate_race main.cpp ${model})
target_include_directories(taskgate_race SYSTEM PRIVATE ${RELACY_INCLUDE_DIR})
# Fortified, longjmp refuses to switch between Relacy's stacks.
target_compile_options(taskgate_race PRIVATE -O2 -U_FORTIFY_SOURCE)
target_compile_features(taskgate_race PRIVATE cxx_std_23)
target_link_libraries(taskgate_race PRIVATE taskgate_race_scenarios taskgate_race_engine)
# Relacy's headers define an operator new of their own.
set_source_files_properties(model/simulation.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
taskgate_warnings(taskgate_race)

foreach(file ${scenarios})
    cmake_path(GET file STEM area)
    add_test(NAME race/${area} COMMAND taskgate_race ${area}/)
    set_tests_properties(race/${area} PROPERTIES LABELS race TIMEOUT 300)
endforeach()
