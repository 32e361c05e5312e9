find_package(PkgConfig REQUIRED)
pkg_check_modules(taskgate_hiredis REQUIRED QUIET IMPORTED_TARGET hiredis)

add_executable(bench_redis main.cpp)
target_link_libraries(bench_redis PRIVATE taskgate::redis PkgConfig::taskgate_hiredis)
target_include_directories(bench_redis PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/examples)
taskgate_warnings(bench_redis)
