# Registers doctest programs with CTest. A suite is the cases of one source file, and is one CTest
# test: redis/limit_test.cpp is `redis/limit`. docs/contributing.md says what each label means.

# The programs that have unit or API suites.
add_custom_target(quick_tests)

# Makes a doctest program, with its main supplied. <suites> are as for taskgate_add_suites.
# taskgate_add_test(<program> <suites>... [SOURCES <support file>...] [LIBRARIES <target>...])
function(taskgate_add_test program)
    cmake_parse_arguments(PARSE_ARGN arg "" "" "SOURCES;LIBRARIES")
    add_executable(${program})
    target_link_libraries(${program} PRIVATE
        taskgate_doctest_main ${arg_LIBRARIES} taskgate::taskgate)
    taskgate_warnings(${program})
    taskgate_add_suites(${program} ${arg_UNPARSED_ARGUMENTS})
    target_sources(${program} PRIVATE ${arg_SOURCES})
endfunction()

# Adds each file to <program>, and registers it with its keyword as the label.
# taskgate_add_suites(<program> [UNIT|API|INTEGRATION|STRESS <file>...]...)
function(taskgate_add_suites program)
    set(keywords UNIT API INTEGRATION STRESS)
    cmake_parse_arguments(PARSE_ARGN arg "" "" "${keywords}")
    if(arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "${program}: ${arg_UNPARSED_ARGUMENTS} must follow one of ${keywords}")
    endif()
    if(arg_UNIT OR arg_API)
        add_dependencies(quick_tests ${program})
    endif()
    foreach(keyword IN LISTS keywords)
        string(TOLOWER ${keyword} label)
        foreach(file IN LISTS arg_${keyword})
            target_sources(${program} PRIVATE ${file})
            cmake_path(ABSOLUTE_PATH file NORMALIZE)
            cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
            string(REGEX REPLACE "_test[.]cpp$" "" suite ${file})
            # The wildcard matches the path separator of any compiler.
            string(REPLACE "/" "?" pattern "*test/${file}")
            add_test(NAME ${suite} COMMAND ${program} --source-file=${pattern})
            # Some builds skip every case of a suite, and doctest reports that as a success.
            set_tests_properties(${suite} PROPERTIES LABELS ${label} TIMEOUT 300
                                 SKIP_REGULAR_EXPRESSION "test cases: +0 ")
        endforeach()
    endforeach()
endfunction()
