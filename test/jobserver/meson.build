gnu_make = build_machine.system() == 'freebsd' ? 'gmake' : 'make'
if not find_program(gnu_make, required: false).found()
  message('Skipping the jobserver tests: they need ' + gnu_make)
  subdir_done()
endif

jobserver_test_includes = include_directories('posix', '../../src', '../../examples')
test(
  'jobserver_test',
  executable(
    'jobserver_test',
    ['job_slots_test.cpp', 'posix/make_test.cpp', 'posix/pipe_test.cpp'],
    include_directories: jobserver_test_includes,
    dependencies: [doctest_main_dep, taskgate_dep],
  ),
  depends: executable(
    'jobserver_tool',
    'posix/tool.cpp',
    include_directories: jobserver_test_includes,
    dependencies: taskgate_dep,
  ),
  timeout: 120,
)
