threads_dep = dependency('threads')
tbb_dep = dependency('tbb', version: '>=2021.8', include_type: 'system')
taskgate_include = include_directories('../include', is_system: not top_level)

# These keep calls within a library direct, and its thread-local data cheap.
on_linux = host_machine.system() == 'linux'
library_arguments = on_linux ? cpp.get_supported_arguments('-fno-semantic-interposition') : []
if on_linux and cpp.compiles(files('../cmake/tls_descriptors.cpp'), args: '-mtls-dialect=gnu2', name: 'TLS descriptors')
  library_arguments += '-mtls-dialect=gnu2'
endif

# What taskgate and its users must both be compiled with.
taskgate_definitions = get_option('plain_futures') ? ['-DTASKGATE_PLAIN_FUTURES'] : []

# What every installed library is built with: library(..., kwargs: taskgate_library_options).
# Before 1.0 each minor release has an ABI of its own.
version_parts = meson.project_version().split('.')
taskgate_library_options = {
  'version': meson.project_version(),
  'soversion': '.'.join(version_parts[0], version_parts[1]),
  'pic': true,
  'cpp_args': library_arguments + taskgate_definitions,
  'link_args': on_linux ? cpp.get_supported_link_arguments('-Wl,-Bsymbolic-functions') : [],
  'override_options': top_level ? [] : ['warning_level=0'],
  'install': taskgate_install,
}

taskgate_sources = files(
  'base/printable.cpp',
  'engine/api/callback_gates.cpp',
  'engine/api/cancel.cpp',
  'engine/api/control.cpp',
  'engine/api/future.cpp',
  'engine/api/groups.cpp',
  'engine/api/lifetime.cpp',
  'engine/api/permits.cpp',
  'engine/api/producers.cpp',
  'engine/api/snapshot.cpp',
  'engine/api/submit.cpp',
  'engine/api/this_task.cpp',
  'engine/api/validate.cpp',
  'engine/lending/awaited_work.cpp',
  'engine/lending/loans.cpp',
  'engine/limits/adaptive_limit.cpp',
  'engine/limits/rate_log.cpp',
  'engine/queue/admission.cpp',
  'engine/queue/key_queue.cpp',
  'engine/queue/ready_order.cpp',
  'engine/queue/task_extras.cpp',
  'engine/scheduler/attempt.cpp',
  'engine/scheduler/backpressure.cpp',
  'engine/scheduler/dispatch.cpp',
  'engine/scheduler/fork.cpp',
  'engine/scheduler/scheduler.cpp',
  'engine/scheduler/scheduler_lock.cpp',
  'engine/scheduler/settlement.cpp',
  'engine/scheduler/shared_limit_client.cpp',
  'engine/scheduler/staffing.cpp',
  'engine/scheduler/thread_source.cpp',
  'engine/scheduler/timekeeping.cpp',
  'engine/scheduler/worker_loop.cpp',
  'engine/scheduler/worker_pacing.cpp',
  'engine/tasks/gate_state.cpp',
  'engine/tasks/reporter.cpp',
  'engine/tasks/task_locals.cpp',
  'engine/tasks/task_tracker.cpp',
  'engine/waits/dependencies.cpp',
  'engine/waits/describe.cpp',
  'engine/waits/graph_lock.cpp',
  'engine/waits/progress_graph.cpp',
  'engine/waits/remote_loans.cpp',
  'engine/waits/review.cpp',
  'engine/waits/wait_graph.cpp',
  'engine/waits/waiting.cpp',
  'jobserver/job_slots.cpp',
  'jobserver/jobserver.cpp',
  'jobserver/makeflags.cpp',
  'observers/combine.cpp',
  'observers/fork_safe_mutex.cpp',
  'observers/metrics.cpp',
  'observers/open_gates.cpp',
  'observers/progress_bar.cpp',
  'observers/progress_line.cpp',
  'observers/prometheus.cpp',
  'observers/snapshot_text.cpp',
  'observers/text.cpp',
  'observers/trace.cpp',
  'observers/trace_json.cpp',
  'platform/processor.cpp',
  'runtime/arena.cpp',
  'runtime/blocks.cpp',
  'runtime/own_threads.cpp',
  'runtime/thread_cache.cpp',
  'runtime/timer.cpp',
)
if on_windows
  taskgate_sources += files(
    'platform/windows.cpp',
    'platform/windows_jobserver.cpp',
    'platform/windows_terminal.cpp',
    'platform/windows_time.cpp',
  )
  # The library that has WaitOnAddress.
  wait_library = with_msvc ? 'synchronization' : 'api-ms-win-core-synch-l1-2-0'
  system_dep = cpp.find_library(wait_library)
else
  taskgate_sources += files(
    'platform/descriptors.cpp',
    'platform/jobserver_pipe.cpp',
    'platform/posix.cpp',
    'platform/terminal.cpp',
    'platform/token_pipe.cpp',
  )
  system_sources = {
    'darwin': ['platform/macos.cpp'],
    'freebsd': ['platform/freebsd.cpp'],
    'linux': ['platform/cgroup.cpp', 'platform/linux.cpp'],
  }
  assert(host_machine.system() in system_sources, 'taskgate has no port to ' + host_machine.system())
  taskgate_sources += files(system_sources[host_machine.system()])
  system_dep = dependency('dl')
endif
taskgate_lib = library(
  'taskgate',
  taskgate_sources,
  include_directories: taskgate_include,
  dependencies: [threads_dep, tbb_dep, system_dep],
  kwargs: taskgate_library_options,
)
taskgate_dep = declare_dependency(
  compile_args: taskgate_definitions,
  link_with: taskgate_lib,
  include_directories: taskgate_include,
  dependencies: [threads_dep, tbb_dep],
)
meson.override_dependency('taskgate', taskgate_dep)

taskgate_redis_dep = dependency('', required: false)
taskgate_redis_modules = ['hiredis', 'liburiparser']
redis_option = get_option('redis').require(not on_windows, error_message: 'it does not build on Windows')
hiredis_dep = dependency('hiredis', required: redis_option, include_type: 'system')
uriparser_dep = dependency('liburiparser', required: redis_option, include_type: 'system')
if hiredis_dep.found() and uriparser_dep.found()
  subdir('redis')
else
  message('Skipping taskgate-redis: it needs hiredis and liburiparser')
endif
