benchmark_dep = dependency('benchmark', required: false, include_type: 'system')
moodycamel_args = ['-isystem', '/usr/include/concurrentqueue']
if (
  not benchmark_dep.found()
  or not cpp.has_header('asio.hpp')
  or not cpp.has_header('blockingconcurrentqueue.h', args: moodycamel_args)
  or host_machine.system() != 'linux'
)
  message('taskgate: skipping the benchmarks, which need Google Benchmark, Asio, moodycamel\'s queue and Linux')
  subdir_done()
endif

harness = static_library(
  'bench_harness',
  'harness.cpp',
  'pause.cpp',
  cpp_args: [
    '-DTASKGATE_BENCH_COMPILER="@0@ @1@"'.format(cpp.get_id(), cpp.version()),
    '-DTASKGATE_BENCH_LINKAGE="@0@"'.format(get_option('default_library')),
  ],
  dependencies: [benchmark_dep, tbb_dep, dependency('dl')],
)

peer_deps = [declare_dependency(compile_args: moodycamel_args)]
foreach name, macro : {'libfolly': 'FOLLY', 'Taskflow': 'TASKFLOW'}
  peer = dependency(name, required: false, include_type: 'system')
  if peer.found()
    peer_deps += declare_dependency(dependencies: peer, compile_args: '-DTASKGATE_BENCH_' + macro)
  endif
endforeach

# A program for each suite, so that running one builds no other.
more_sources = {'jobs': files('jobs/parse.cpp', 'jobs/walk.cpp', 'jobs/client.cpp')}
foreach suite : 'trivial ranges work latency memory flow waits admission services observers shapes jobs'.split()
  executable(
    'bench_' + suite,
    suite + '.cpp',
    more_sources.get(suite, []),
    link_with: harness,
    dependencies: [taskgate_dep, benchmark_dep, tbb_dep, peer_deps],
  )
endforeach

if taskgate_redis_dep.found() and fs.exists('redis/meson.build')
  subdir('redis')
endif
