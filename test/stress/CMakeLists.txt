# These watch their process through /proc, and stand in for functions of the C library.
if(NOT LINUX)
    return()
endif()

add_library(stress_soak OBJECT soak/player.cpp soak/soak.cpp)
target_link_libraries(stress_soak PUBLIC taskgate::taskgate)
taskgate_warnings(stress_soak)

taskgate_add_test(soak_test STRESS soak_test.cpp LIBRARIES stress_soak)

if(NOT CMAKE_CROSSCOMPILING_EMULATOR) # see ../emulator.hpp
    set(native_only fault_test.cpp fork_test.cpp)
endif()
taskgate_add_test(stress_test
    STRESS environment_test.cpp exit_test.cpp ${native_only} guest_test.cpp host_test.cpp
           thread_count_test.cpp thread_exit_test.cpp
    SOURCES sabotage.cpp tour.cpp
    LIBRARIES stress_soak ${CMAKE_DL_LIBS})
target_link_options(stress_test PRIVATE LINKER:-wrap,_ZN8taskgate6detail14allocate_blockEm)

# musl never unloads a plugin.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__GLIBC__ features.h TASKGATE_HAS_GLIBC)
if(NOT TASKGATE_HAS_GLIBC)
    return()
endif()

# Whichever kind of library was asked for, its objects make both kinds of plugin.
add_library(stress_plugin OBJECT plugin/plugin.cpp)
set_target_properties(stress_plugin PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(stress_plugin PRIVATE taskgate::taskgate)
add_library(stress_shared_library SHARED $<TARGET_OBJECTS:taskgate>)
target_link_libraries(stress_shared_library PUBLIC TBB::tbb Threads::Threads ${CMAKE_DL_LIBS})

add_library(plugin_that_stays MODULE $<TARGET_OBJECTS:stress_plugin> $<TARGET_OBJECTS:taskgate>)
target_link_libraries(plugin_that_stays PRIVATE TBB::tbb Threads::Threads ${CMAKE_DL_LIBS})
add_library(plugin_that_goes MODULE $<TARGET_OBJECTS:stress_plugin>)
target_link_libraries(plugin_that_goes PRIVATE stress_shared_library)

add_executable(plugin_host plugin/host.cpp)
target_compile_features(plugin_host PRIVATE cxx_std_23)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})
foreach(fate stays goes)
    target_link_options(plugin_that_${fate} PRIVATE
        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin/exports.map)
    add_test(NAME stress/plugin_that_${fate}
             COMMAND plugin_host $<TARGET_FILE:plugin_that_${fate}> ${fate})
    set_tests_properties(stress/plugin_that_${fate} PROPERTIES LABELS stress TIMEOUT 120)
endforeach()

foreach(target stress_plugin plugin_host)
    taskgate_warnings(${target})
endforeach()
