json_dep = dependency('nlohmann_json', required: false, include_type: 'system')
if not json_dep.found()
  message('skipping the tests of observers: nlohmann_json was not found')
  subdir_done()
endif

observers_sources = files('gauges_test.cpp', 'observers_test.cpp')
observers_arguments = []
if not on_windows
  observers_sources += files('posix/forked_observers_test.cpp', 'posix/progress_bar_test.cpp')
  promtool = find_program('promtool', required: false)
  if promtool.found()
    observers_arguments += '-DPROMTOOL="@0@"'.format(promtool.full_path())
  else
    message('skipping the test of Prometheus text: promtool was not found')
  endif
endif

test(
  'observers_test',
  executable(
    'observers_test',
    observers_sources,
    cpp_args: observers_arguments,
    include_directories: include_directories('../../src'),
    dependencies: [doctest_main_dep, taskgate_dep, json_dep],
  ),
  timeout: 120,
)
