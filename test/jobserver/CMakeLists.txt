set(gnu_make make)
if(CMAKE_HOST_SYSTEM_NAME STREQUAL FreeBSD)
    set(gnu_make gmake)
endif()
find_program(TASKGATE_GNU_MAKE ${gnu_make})
if(NOT TASKGATE_GNU_MAKE)
    message(STATUS "Skipping the jobserver tests: they need ${gnu_make}")
    return()
endif()

add_executable(jobserver_tool posix/tool.cpp)
target_link_libraries(jobserver_tool PRIVATE taskgate::taskgate)
taskgate_warnings(jobserver_tool)

taskgate_add_test(jobserver_test UNIT job_slots_test.cpp
                  INTEGRATION posix/make_test.cpp posix/pipe_test.cpp)
add_dependencies(jobserver_test jobserver_tool)

foreach(target jobserver_tool jobserver_test)
    target_include_directories(${target} PRIVATE posix ${PROJECT_SOURCE_DIR}/src
                               ${PROJECT_SOURCE_DIR}/examples)
endforeach()
