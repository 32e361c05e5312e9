windows_includes = include_directories('../../src')
windows_scenes = [
  shared_module('windows_plugin', 'plugin.cpp', name_prefix: '', dependencies: taskgate_dep),
  executable('windows_scenes', 'scenes.cpp', include_directories: windows_includes, dependencies: taskgate_dep),
]
test(
  'windows_test',
  executable(
    'windows_test',
    ['headers_test.cpp', 'process_test.cpp', 'threads_test.cpp', 'semaphore_test.cpp', '../jobserver/job_slots_test.cpp'],
    include_directories: windows_includes,
    dependencies: [doctest_main_dep, taskgate_dep],
  ),
  depends: windows_scenes,
  timeout: 120,
)
