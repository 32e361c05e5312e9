find_package(nlohmann_json QUIET)
if(NOT nlohmann_json_FOUND)
    message(STATUS "taskgate: skipping the observers' tests: nlohmann_json was not found")
    return()
endif()

taskgate_add_test(observers_test API gauges_test.cpp observers_test.cpp
                  LIBRARIES nlohmann_json::nlohmann_json)
target_include_directories(observers_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
if(WIN32)
    return()
endif()

taskgate_add_suites(observers_test API posix/forked_observers_test.cpp posix/progress_bar_test.cpp)

find_program(TASKGATE_PROMTOOL promtool)
if(TASKGATE_PROMTOOL)
    target_compile_definitions(observers_test PRIVATE PROMTOOL="${TASKGATE_PROMTOOL}")
else()
    message(STATUS "taskgate: skipping the test of Prometheus text: promtool was not found")
endif()
