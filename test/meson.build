# Debian's doctest has no pkg-config file, and Meson reads its CMake package only with CMake.
doctest_dep = dependency('doctest', required: false, include_type: 'system')
cpp.has_header('doctest/doctest.h', dependencies: doctest_dep, required: true)

# Tests that need one kind of system are in folders of its name.
test_system = on_windows ? 'windows' : 'posix'

# CMakeLists.txt says why clang needs these.
if cpp.get_id() == 'clang'
  doctest_dep = declare_dependency(
    compile_args: cpp.get_supported_arguments('-Wno-c2y-extensions', '-Wno-#warnings'),
    dependencies: doctest_dep,
  )
endif

doctest_main_dep = declare_dependency(
  link_with: static_library('doctest_main', 'main.cpp', test_system / 'system.cpp', dependencies: doctest_dep),
  include_directories: include_directories('.'),
  dependencies: [doctest_dep, on_windows ? cpp.find_library('ws2_32') : []],  # for Asio
)

test_sources = files(
  'admission_test.cpp',
  'arena_test.cpp',
  'backlog_test.cpp',
  'callable_test.cpp',
  'child_gate_test.cpp',
  'flow_test.cpp',
  'future_test.cpp',
  'gate_test.cpp',
  'group_test.cpp',
  'memory_test.cpp',
  'options_test.cpp',
  'own_threads_test.cpp',
  'permit_test.cpp',
  'policy_test.cpp',
  'range_test.cpp',
  'recipes_test.cpp',
  'service_limits_test.cpp',
  'std_future_test.cpp',
  'wait_graph_test.cpp',
  'stream_test.cpp',
  'snapshot_test.cpp',
  'task_local_test.cpp',
  'worker_pacing_test.cpp',
)
if not on_windows
  test_sources += files('posix/int128_test.cpp')
endif
if host_machine.system() == 'linux'
  test_sources += files('linux/cgroup_test.cpp')
endif
test(
  'taskgate_test',
  executable(
    'taskgate_test',
    test_sources,
    include_directories: include_directories('../src'),
    dependencies: [doctest_main_dep, taskgate_dep],
  ),
  timeout: 300,
)

# Only libc++ could fail this, since libstdc++ tells types apart by name.
if not on_windows and not meson.is_cross_build()
  test(
    'hidden_symbols_test',
    executable(
      'hidden_symbols_test',
      'posix/hidden_symbols/hidden_symbols_test.cpp',
      gnu_symbol_visibility: 'hidden',
      link_with: shared_library('error_maker', 'posix/hidden_symbols/library.cpp',
                                dependencies: taskgate_dep.partial_dependency(compile_args: true, includes: true)),
      dependencies: [doctest_main_dep, taskgate_dep],
    ),
  )
endif

subdir('adaptive')
subdir('observers')
subdir('asio')
if on_windows
  subdir('windows')
else
  subdir('jobserver')
  subdir('redis')
  subdir('stress')
endif
if get_option('race_tests')
  subdir('race')
endif
