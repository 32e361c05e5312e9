# Installs the libraries with a CMake package and pkg-config files that can be moved afterwards.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/taskgate)

# taskgate_install(<target> <description> <required pkg-config modules> <private link flags>)
function(taskgate_install target description requires private_libs)
    get_target_property(name ${target} OUTPUT_NAME)
    install(TARGETS ${target} EXPORT ${name}-targets
            INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT ${name}-targets NAMESPACE taskgate:: DESTINATION ${package_dir})

    # With no shared library beside it, a static one must link without `pkg-config --static`.
    if(NOT BUILD_SHARED_LIBS)
        set(libs ${private_libs})
        set(private_libs "")
    endif()
    list(TRANSFORM taskgate_definitions PREPEND -D OUTPUT_VARIABLE definitions)
    list(JOIN definitions " " definitions)
    cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
               BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig OUTPUT_VARIABLE to_prefix)
    cmake_path(APPEND libdir [[${prefix}]] ${CMAKE_INSTALL_LIBDIR})
    cmake_path(APPEND includedir [[${prefix}]] ${CMAKE_INSTALL_INCLUDEDIR})
    configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in ${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

list(TRANSFORM taskgate_system_libraries PREPEND -l OUTPUT_VARIABLE system_flags)
taskgate_install(taskgate "${PROJECT_DESCRIPTION}" "tbb >= 2021.8" "${system_flags}")

if(TARGET taskgate_redis)
    set_property(TARGET taskgate_redis APPEND PROPERTY
                 INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
    list(JOIN taskgate_redis_deps_LDFLAGS " " redis_flags)
    taskgate_install(taskgate_redis "One taskgate limit for many processes"
                     "taskgate = ${PROJECT_VERSION}" "${redis_flags}")
else()
    set(without_redis PATTERN redis.hpp EXCLUDE)
endif()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/taskgate TYPE INCLUDE ${without_redis})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/taskgate)

if(BUILD_SHARED_LIBS)
    set(LIBRARY_TYPE SHARED)
else()
    set(LIBRARY_TYPE STATIC)
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/taskgateConfig.cmake.in taskgateConfig.cmake @ONLY)
write_basic_package_version_file(taskgateConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/taskgateConfig.cmake
              ${PROJECT_BINARY_DIR}/taskgateConfigVersion.cmake
              ${CMAKE_CURRENT_LIST_DIR}/taskgate-check-compiler.cmake
        DESTINATION ${package_dir})
