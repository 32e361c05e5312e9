taskgate_add_test(adaptive_test UNIT adaptive_test.cpp)

add_executable(adaptive_table EXCLUDE_FROM_ALL table.cpp)
target_link_libraries(adaptive_table PRIVATE taskgate::taskgate)
taskgate_warnings(adaptive_table)

foreach(target adaptive_test adaptive_table)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    # The simulation handles millions of events.
    target_compile_options(${target} PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-O2>)
endforeach()
