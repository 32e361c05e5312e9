find_program(TASKGATE_REDIS_SERVER redis-server)
if(NOT TARGET taskgate::redis OR NOT TASKGATE_REDIS_SERVER)
    message(STATUS "Skipping the Redis tests: they need taskgate::redis and redis-server")
    return()
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(taskgate_hiredis REQUIRED QUIET IMPORTED_TARGET hiredis)
pkg_check_modules(taskgate_uriparser REQUIRED QUIET IMPORTED_TARGET liburiparser)

add_executable(redis_worker worker.cpp)
target_link_libraries(redis_worker PRIVATE taskgate::redis)

taskgate_add_test(redis_test UNIT address_test.cpp
                  INTEGRATION account_test.cpp failure_test.cpp limit_test.cpp rate_test.cpp
                  LIBRARIES taskgate::redis PkgConfig::taskgate_hiredis)
add_dependencies(redis_test redis_worker)

# These are slow, and deployments/run builds and runs them.
add_executable(redis_deployment_test EXCLUDE_FROM_ALL
    deployments/cluster_test.cpp
    deployments/fleet_rate_test.cpp
    deployments/loss_test.cpp
    deployments/sentinel_test.cpp
    deployments/tls_test.cpp
    deployments/upgrade_test.cpp)
target_link_libraries(redis_deployment_test PRIVATE taskgate_doctest_main taskgate::redis
                      PkgConfig::taskgate_hiredis)
add_dependencies(redis_deployment_test redis_worker)

add_executable(redis_no_tls_test EXCLUDE_FROM_ALL deployments/no_tls_test.cpp
               ${PROJECT_SOURCE_DIR}/src/redis/address.cpp ${PROJECT_SOURCE_DIR}/src/redis/no_tls.cpp)
target_link_libraries(redis_no_tls_test PRIVATE taskgate_doctest_main taskgate::taskgate
                      PkgConfig::taskgate_uriparser)

foreach(target redis_worker redis_test redis_deployment_test redis_no_tls_test)
    taskgate_warnings(${target})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src
                               ${PROJECT_SOURCE_DIR}/examples)
endforeach()
