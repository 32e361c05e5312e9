if(NOT TARGET taskgate::redis)
    message(STATUS "Skipping the shared_limit example: it needs taskgate::redis")
    return()
endif()

add_executable(shared_limit main.cpp)
target_link_libraries(shared_limit PRIVATE taskgate::redis)
taskgate_warnings(shared_limit)

find_program(TASKGATE_REDIS_SERVER redis-server)
if(TASKGATE_BUILD_TESTS AND TASKGATE_REDIS_SERVER)
    add_test(NAME examples/shared_limit COMMAND shared_limit)
    set_tests_properties(examples/shared_limit PROPERTIES LABELS integration TIMEOUT 60)
endif()
