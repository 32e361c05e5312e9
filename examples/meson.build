executable('taskgate_demo', 'demo.cpp', dependencies: taskgate_dep)

# Programs that have a `<name>_test.py` in their folder.
tested_examples = {}
# These use POSIX signals and processes.
if not on_windows
  subdir('checksum')
  subdir('fetch')
  subdir('shared_limit')
endif

python = find_program('python3', required: false)
foreach name, program : get_option('tests') ? tested_examples : {}
  if python.found()
    test(name + '_test', python, args: ['-B', files(name / name + '_test.py'), program], timeout: 120)
  else
    message('skipping the test of the @0@ example: python3 was not found'.format(name))
  endif
endforeach
