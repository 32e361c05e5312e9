add_executable(taskgate_demo demo.cpp)
target_link_libraries(taskgate_demo PRIVATE taskgate::taskgate)
taskgate_warnings(taskgate_demo)

# Runs `<name>_test.py`, from the caller's folder, on the program `name`.
function(taskgate_test_example name)
    if(NOT TASKGATE_BUILD_TESTS)
        return()
    endif()
    find_program(TASKGATE_PYTHON python3)
    if(NOT TASKGATE_PYTHON)
        message(STATUS "taskgate: skipping the ${name} example's test: python3 was not found")
        return()
    endif()
    add_test(NAME examples/${name}
             COMMAND ${TASKGATE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py $<TARGET_FILE:${name}>)
    set_tests_properties(examples/${name} PROPERTIES LABELS integration TIMEOUT 120)
endfunction()

# These use POSIX signals and processes.
if(NOT WIN32)
    add_subdirectory(checksum)
    add_subdirectory(fetch)
    add_subdirectory(shared_limit)
endif()
