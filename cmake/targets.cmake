# Helpers for the project's own targets. Of all that is set here, only taskgate_definitions
# reaches a consumer.

# On Windows, the library that has WaitOnAddress.
if(MSVC)
    set(taskgate_system_libraries synchronization)
elseif(WIN32)
    set(taskgate_system_libraries api-ms-win-core-synch-l1-2-0)
else()
    set(taskgate_system_libraries ${CMAKE_DL_LIBS})
endif()

function(taskgate_warnings target)
    if(MSVC)
        # Sources are UTF-8, and use the standard's getenv. C4324 tells of padding that is meant.
        target_compile_options(${target} PRIVATE /utf-8 /bigobj /wd4324
                               $<$<BOOL:${PROJECT_IS_TOP_LEVEL}>:/W4>)
        target_compile_definitions(${target} PRIVATE _CRT_SECURE_NO_WARNINGS)
    elseif(PROJECT_IS_TOP_LEVEL)
        target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
    endif()
    # In a unity build g++ takes each source for a header, where this warning would be right.
    if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
        target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
    endif()
endfunction()

# Elsewhere a compiler may take these flags though the loader does not know what they lead to.
if(LINUX)
    include(CheckCXXCompilerFlag)
    include(CheckLinkerFlag)
    check_cxx_compiler_flag(-fno-semantic-interposition TASKGATE_HAS_NO_INTERPOSITION)
    check_linker_flag(CXX LINKER:-Bsymbolic-functions TASKGATE_HAS_SYMBOLIC_FUNCTIONS)
    try_compile(TASKGATE_HAS_TLS_DESCRIPTORS SOURCES ${CMAKE_CURRENT_LIST_DIR}/tls_descriptors.cpp
                COMPILE_DEFINITIONS -mtls-dialect=gnu2)
endif()

# What taskgate and its users must both be compiled with.
set(taskgate_definitions "")
if(TASKGATE_PLAIN_FUTURES)
    list(APPEND taskgate_definitions TASKGATE_PLAIN_FUTURES)
endif()

# Makes a target one of the libraries that users link, as taskgate::<name>.
function(taskgate_publish target name)
    add_library(taskgate::${name} ALIAS ${target})
    string(REPLACE "_" "-" file_name ${target})
    set_target_properties(${target} PROPERTIES
        EXPORT_NAME ${name}
        OUTPUT_NAME ${file_name}
        VERSION ${PROJECT_VERSION}
        # Before 1.0 each minor release has an ABI of its own.
        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
        # A static library may end up in a plugin.
        POSITION_INDEPENDENT_CODE ON
        # The engine's interface is exported whatever a parent project hides.
        CXX_VISIBILITY_PRESET default
        # That covers functions only, so no public header may name a variable of the library's.
        WINDOWS_EXPORT_ALL_SYMBOLS ON
        # With no macro of their own, a shared library's objects are those of a static one.
        DEFINE_SYMBOL "")
    if(NOT PROJECT_IS_TOP_LEVEL)
        set_target_properties(${target} PROPERTIES SYSTEM ON)
    endif()
    # These keep calls within the library direct, and its thread-local data cheap.
    target_compile_options(${target} PRIVATE
        $<$<BOOL:${TASKGATE_HAS_NO_INTERPOSITION}>:-fno-semantic-interposition>
        $<$<BOOL:${TASKGATE_HAS_TLS_DESCRIPTORS}>:-mtls-dialect=gnu2>)
    target_link_options(${target} PRIVATE
        $<$<BOOL:${TASKGATE_HAS_SYMBOLIC_FUNCTIONS}>:LINKER:-Bsymbolic-functions>)
    taskgate_warnings(${target})
endfunction()
