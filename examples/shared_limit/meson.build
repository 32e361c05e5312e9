if not taskgate_redis_dep.found()
  message('Skipping the shared_limit example: it needs taskgate-redis')
  subdir_done()
endif

shared_limit_example = executable('shared_limit', 'main.cpp', dependencies: taskgate_redis_dep)
if find_program('redis-server', required: false).found()
  test('shared_limit_example', shared_limit_example, timeout: 60)
endif
