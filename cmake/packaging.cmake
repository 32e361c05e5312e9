# `cpack` makes a tarball and, where dpkg is at hand, a Debian package.

set(CPACK_GENERATOR TGZ)
find_program(TASKGATE_DPKG dpkg)
mark_as_advanced(TASKGATE_DPKG)
if(TASKGATE_DPKG AND LINUX)
    list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_VENDOR "The taskgate authors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DESCRIPTION "A C++23 concurrency limiter for tasks that compute or block.")
set(CPACK_PACKAGE_FILE_NAME
    taskgate-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES "/[.]git/" "^${PROJECT_SOURCE_DIR}/build")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_PACKAGE_NAME libtaskgate-dev)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ${BUILD_SHARED_LIBS})
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libtbb-dev (>= 2021.8)")

# dpkg-shlibdeps cannot see what a static library needs, and knows only the symbols of the packaged
# libstdc++, which may be older than the compiler's. Of two bounds on one package, dpkg applies both.
if(DEB IN_LIST CPACK_GENERATOR)
    separate_arguments(compiler_flags UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS}")
    execute_process(
        COMMAND ${CMAKE_CXX_COMPILER} ${compiler_flags} -E -dM -include version -x c++ /dev/null
        OUTPUT_VARIABLE predefined_macros COMMAND_ERROR_IS_FATAL ANY)
    if(predefined_macros MATCHES "#define _GLIBCXX_RELEASE ([0-9]+)")
        string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libstdc++6 (>= ${CMAKE_MATCH_1})")
    endif()
endif()
if(TARGET taskgate_redis AND NOT BUILD_SHARED_LIBS)
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libhiredis-dev, liburiparser-dev, pkg-config")
    if(openssl IN_LIST taskgate_redis_modules)
        string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libssl-dev")
    endif()
endif()

include(CPack)
