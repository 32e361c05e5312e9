add_library(windows_plugin MODULE plugin.cpp)
set_target_properties(windows_plugin PROPERTIES PREFIX ""
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_executable(windows_scenes scenes.cpp)
add_dependencies(windows_scenes windows_plugin)
foreach(target windows_plugin windows_scenes)
    target_link_libraries(${target} PRIVATE taskgate::taskgate)
    taskgate_warnings(${target})
endforeach()

taskgate_add_test(windows_test UNIT ../jobserver/job_slots_test.cpp
                  API headers_test.cpp threads_test.cpp
                  INTEGRATION process_test.cpp semaphore_test.cpp)
add_dependencies(windows_test windows_scenes)
set_source_files_properties(headers_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

foreach(target windows_scenes windows_test)
    target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
endforeach()
