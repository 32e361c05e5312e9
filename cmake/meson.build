# Installs the headers, the pkg-config files and the CMake package, as install.cmake does.

pkgconfig = import('pkgconfig')
package_dir = get_option('libdir') / 'cmake' / 'taskgate'
is_static = get_option('default_library') == 'static'
library_type = is_static ? 'STATIC' : 'SHARED'

includedir_from_libdir = get_option('includedir')
if fs.is_absolute(get_option('libdir'))
  includedir_from_libdir = get_option('prefix') / includedir_from_libdir
else
  foreach level : get_option('libdir').split('/')
    includedir_from_libdir = '..' / includedir_from_libdir
  endforeach
endif

pkgconfig.generate(
  taskgate_lib,
  description: 'Runs at most N tasks at once',
  libraries: [threads_dep, tbb_dep],
  extra_cflags: taskgate_definitions,
)
# Each is a name in taskgate::, its library, and its public and private links.
exports = [['taskgate', taskgate_lib, 'Threads::Threads;TBB::tbb', on_windows ? wait_library : '${CMAKE_DL_LIBS}']]

if taskgate_redis_dep.found()
  pkgconfig.generate(taskgate_redis_lib, description: 'One taskgate limit for many processes', requires: taskgate_lib)
  exports += [['redis', taskgate_redis_lib, 'taskgate::taskgate', 'PkgConfig::taskgate_redis_deps']]
endif

foreach export : exports
  configure_file(
    input: 'meson-targets.cmake.in',
    output: export[1].name() + '-targets.cmake',
    configuration: {
      'NAME': export[0],
      'LIBRARY_TYPE': library_type,
      'FILE': fs.name(export[1].full_path()),
      'OPTIONS': ';'.join(taskgate_definitions),
      'INCLUDEDIR': includedir_from_libdir,
      'LINKS': export[2] + (is_static ? ';$<LINK_ONLY:' + export[3] + '>' : ''),
    },
    install_dir: package_dir,
  )
endforeach

configure_file(
  input: 'taskgateConfig.cmake.in',
  output: 'taskgateConfig.cmake',
  configuration: {'LIBRARY_TYPE': library_type, 'taskgate_redis_modules': ';'.join(taskgate_redis_modules)},
  install_dir: package_dir,
)
install_data('taskgate-check-compiler.cmake', install_dir: package_dir)
configure_file(
  input: 'meson-version.cmake.in',
  output: 'taskgateConfigVersion.cmake',
  configuration: {'VERSION': meson.project_version(), 'SERIES': taskgate_library_options['soversion']},
  install_dir: package_dir,
)

install_subdir(
  '../include/taskgate',
  install_dir: get_option('includedir'),
  exclude_files: taskgate_redis_dep.found() ? [] : ['redis.hpp'],
)
install_data('../LICENSE', install_dir: get_option('datadir') / 'doc' / 'taskgate')
