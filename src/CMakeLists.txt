add_library(taskgate
    base/printable.cpp
    engine/api/callback_gates.cpp
    engine/api/cancel.cpp
    engine/api/control.cpp
    engine/api/future.cpp
    engine/api/groups.cpp
    engine/api/lifetime.cpp
    engine/api/permits.cpp
    engine/api/producers.cpp
    engine/api/snapshot.cpp
    engine/api/submit.cpp
    engine/api/this_task.cpp
    engine/api/validate.cpp
    engine/lending/awaited_work.cpp
    engine/lending/loans.cpp
    engine/limits/adaptive_limit.cpp
    engine/limits/rate_log.cpp
    engine/queue/admission.cpp
    engine/queue/key_queue.cpp
    engine/queue/ready_order.cpp
    engine/queue/task_extras.cpp
    engine/scheduler/attempt.cpp
    engine/scheduler/backpressure.cpp
    engine/scheduler/dispatch.cpp
    engine/scheduler/fork.cpp
    engine/scheduler/scheduler.cpp
    engine/scheduler/scheduler_lock.cpp
    engine/scheduler/settlement.cpp
    engine/scheduler/shared_limit_client.cpp
    engine/scheduler/staffing.cpp
    engine/scheduler/thread_source.cpp
    engine/scheduler/timekeeping.cpp
    engine/scheduler/worker_loop.cpp
    engine/scheduler/worker_pacing.cpp
    engine/tasks/gate_state.cpp
    engine/tasks/reporter.cpp
    engine/tasks/task_locals.cpp
    engine/tasks/task_tracker.cpp
    engine/waits/dependencies.cpp
    engine/waits/describe.cpp
    engine/waits/graph_lock.cpp
    engine/waits/progress_graph.cpp
    engine/waits/remote_loans.cpp
    engine/waits/review.cpp
    engine/waits/wait_graph.cpp
    engine/waits/waiting.cpp
    jobserver/job_slots.cpp
    jobserver/jobserver.cpp
    jobserver/makeflags.cpp
    observers/combine.cpp
    observers/fork_safe_mutex.cpp
    observers/metrics.cpp
    observers/open_gates.cpp
    observers/progress_bar.cpp
    observers/progress_line.cpp
    observers/prometheus.cpp
    observers/snapshot_text.cpp
    observers/text.cpp
    observers/trace.cpp
    observers/trace_json.cpp
    platform/processor.cpp
    runtime/arena.cpp
    runtime/blocks.cpp
    runtime/own_threads.cpp
    runtime/thread_cache.cpp
    runtime/timer.cpp)
if(WIN32)
    target_sources(taskgate PRIVATE
        platform/windows.cpp
        platform/windows_jobserver.cpp
        platform/windows_terminal.cpp
        platform/windows_time.cpp)
else()
    target_sources(taskgate PRIVATE
        platform/descriptors.cpp
        platform/jobserver_pipe.cpp
        platform/posix.cpp
        platform/terminal.cpp
        platform/token_pipe.cpp)
    if(APPLE)
        target_sources(taskgate PRIVATE platform/macos.cpp)
    elseif(CMAKE_SYSTEM_NAME STREQUAL FreeBSD)
        target_sources(taskgate PRIVATE platform/freebsd.cpp)
    elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
        target_sources(taskgate PRIVATE platform/cgroup.cpp platform/linux.cpp)
    else()
        message(FATAL_ERROR "taskgate has no port to ${CMAKE_SYSTEM_NAME}")
    endif()
endif()
taskgate_publish(taskgate taskgate)
target_compile_features(taskgate PUBLIC cxx_std_23)
target_include_directories(taskgate PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(taskgate PUBLIC ${taskgate_definitions})
target_compile_definitions(taskgate PRIVATE
    $<$<STREQUAL:$<TARGET_PROPERTY:TBB::tbb,TYPE>,STATIC_LIBRARY>:TASKGATE_STATIC_TBB>)
target_link_libraries(taskgate PUBLIC Threads::Threads TBB::tbb PRIVATE ${taskgate_system_libraries})

if(TASKGATE_REDIS AND NOT WIN32)
    find_package(PkgConfig QUIET)
    if(PKG_CONFIG_FOUND)
        set(modules hiredis liburiparser)
        pkg_check_modules(taskgate_openssl QUIET openssl>=1.1.1)
        if(taskgate_openssl_FOUND)
            list(APPEND modules openssl)
        endif()
        set(taskgate_redis_modules ${modules} CACHE INTERNAL "What taskgate::redis links")
        pkg_check_modules(taskgate_redis_deps QUIET IMPORTED_TARGET ${modules})
    endif()
    if(taskgate_redis_deps_FOUND)
        add_subdirectory(redis)
    else()
        message(STATUS "Skipping taskgate::redis: it needs pkg-config, hiredis and liburiparser")
    endif()
endif()
