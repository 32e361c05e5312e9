# These watch their process through /proc, and stand in for functions of the C library.
if not on_linux
  subdir_done()
endif

dl_dep = dependency('dl')
stress_soak = static_library(
  'stress_soak',
  ['soak/player.cpp', 'soak/soak.cpp'],
  dependencies: taskgate_dep,
)
test(
  'soak_test',
  executable(
    'soak_test',
    'soak_test.cpp',
    link_with: stress_soak,
    dependencies: [doctest_main_dep, taskgate_dep],
  ),
  timeout: 120,
)

test(
  'stress_test',
  executable(
    'stress_test',
    [
      'environment_test.cpp',
      'exit_test.cpp',
      'fault_test.cpp',
      'fork_test.cpp',
      'guest_test.cpp',
      'host_test.cpp',
      'sabotage.cpp',
      'thread_count_test.cpp',
      'thread_exit_test.cpp',
      'tour.cpp',
    ],
    link_with: stress_soak,
    link_args: '-Wl,--wrap=_ZN8taskgate6detail14allocate_blockEm',
    dependencies: [doctest_main_dep, taskgate_dep, dl_dep],
  ),
  timeout: 300,
)

# musl never unloads a plugin.
if cpp.get_define('__GLIBC__', prefix: '#include <features.h>') == ''
  subdir_done()
endif

# Whichever kind of library was asked for, its objects make both kinds of plugin.
library_objects = taskgate_lib.extract_all_objects(recursive: true)
library_needs = [threads_dep, tbb_dep, dl_dep]
plugin_object = static_library(
  'stress_plugin',
  'plugin/plugin.cpp',
  include_directories: taskgate_include,
  pic: true,
)
plugin_parts = {
  'stays': {'objects': library_objects},
  'goes': {
    'link_with': shared_library(
      'stress_shared_library',
      objects: library_objects,
      dependencies: library_needs,
    ),
  },
}
plugin_host = executable('plugin_host', 'plugin/host.cpp', dependencies: dl_dep)
foreach fate, parts : plugin_parts
  plugin = shared_module(
    'plugin_that_' + fate,
    link_whole: plugin_object,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'plugin/exports.map',
    dependencies: library_needs,
    kwargs: parts,
  )
  test('plugin_that_' + fate, plugin_host, args: [plugin, fate], timeout: 120)
endforeach
