# Used by taskgate's own build, and installed for find_package.

# Sets <result_variable> to an error message if the C++ compiler or its standard library is too old,
# and otherwise to an empty string.
function(_taskgate_check_compiler include_directory result_variable)
    # If CMake knows no C++23 flag for the compiler, asking for one would be a different error.
    if("cxx_std_23" IN_LIST CMAKE_CXX_COMPILE_FEATURES)
        set(CMAKE_CXX_STANDARD 23)
    else()
        unset(CMAKE_CXX_STANDARD)
    endif()
    set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(source "#include \"${include_directory}/taskgate/detail/compiler.hpp\"\n")
    try_compile(is_supported SOURCE_FROM_VAR check_compiler.cpp source NO_CACHE
                OUTPUT_VARIABLE output)

    # Any other failure, such as a bad flag, is left for the build to report.
    set(error_message "")
    if(NOT is_supported AND output MATCHES "taskgate needs [^\"\r\n]*")
        string(CONCAT error_message "${CMAKE_MATCH_0}. Found ${CMAKE_CXX_COMPILER_ID} "
               "${CMAKE_CXX_COMPILER_VERSION} at ${CMAKE_CXX_COMPILER}. "
               "To use another compiler, set CXX and configure a new build directory.")
    endif()
    set(${result_variable} "${error_message}" PARENT_SCOPE)
endfunction()
