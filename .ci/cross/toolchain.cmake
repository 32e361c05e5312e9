# Builds for another system. prefix.sh copies this file into that system's prefix, which is named
# after its target and holds the compilers and every dependency.

cmake_path(GET CMAKE_CURRENT_LIST_DIR FILENAME target)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${target})
if(target MATCHES windows)
    set(CMAKE_SYSTEM_NAME Windows)
elseif(target MATCHES macos)
    set(CMAKE_SYSTEM_NAME Darwin)
    set(CMAKE_SYSTEM_VERSION 23.4.0) # of macOS 14.4
    # CMake would ask this machine whether macOS has run paths.
    set(CMAKE_SHARED_LIBRARY_RUNTIME_CXX_FLAG -Wl,-rpath,)
    # Required, but run only to rewrite a library's name as it is installed.
    set(CMAKE_INSTALL_NAME_TOOL false CACHE FILEPATH "")
    set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
elseif(target MATCHES freebsd)
    set(CMAKE_SYSTEM_NAME FreeBSD)
else()
    set(CMAKE_SYSTEM_NAME Linux)
    set(CMAKE_LIBRARY_ARCHITECTURE ${target}) # where Debian's packages put libraries
endif()
unset(target)

set(CMAKE_C_COMPILER ${CMAKE_CURRENT_LIST_DIR}/bin/cc)
set(CMAKE_CXX_COMPILER ${CMAKE_CURRENT_LIST_DIR}/bin/c++)
set(CMAKE_RC_COMPILER ${CMAKE_CURRENT_LIST_DIR}/bin/rc)
set(CMAKE_AR ${CMAKE_CURRENT_LIST_DIR}/bin/ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${CMAKE_CURRENT_LIST_DIR}/bin/ranlib CACHE FILEPATH "")
# zig rejects the linker's --dependency-file.
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# Programs come from this machine, and all else from the prefix.
set(CMAKE_FIND_ROOT_PATH ${CMAKE_CURRENT_LIST_DIR})
set(CMAKE_PREFIX_PATH /)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_CURRENT_LIST_DIR}/lib/pkgconfig)
