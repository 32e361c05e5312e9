project(
  'taskgate',
  'cpp',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=1.12.0',
  default_options: [
    'cpp_std=c++23,c++latest',  # Meson has only the second for MSVC
    'buildtype=release',
    'b_ndebug=if-release',
    'default_library=static',
    'warning_level=3',
    'pkgconfig.relocatable=true',
  ],
)

cpp = meson.get_compiler('cpp')
if not cpp.compiles(
  '#include <taskgate/detail/compiler.hpp>',
  include_directories: include_directories('include'),
  name: 'compiler version',
)
  error(
    'taskgate needs C++23 with GCC 16, or Clang 20 with libstdc++ 15 or libc++ 20, or later versions.',
    'Found @0@ @1@ with cpp_std=@2@.'.format(cpp.get_id(), cpp.version(), get_option('cpp_std')),
    'To use another compiler, set CXX and configure a new build directory.',
  )
endif

fs = import('fs')
top_level = not meson.is_subproject()
taskgate_install = get_option('install').disable_auto_if(not top_level).allowed()

on_windows = host_machine.system() == 'windows'
with_msvc = cpp.get_argument_syntax() == 'msvc'

if with_msvc
  # Sources use the standard's getenv. C4324 tells of padding that is meant.
  add_project_arguments('/bigobj', '/wd4324', '/D_CRT_SECURE_NO_WARNINGS', language: 'cpp')
  if get_option('default_library') != 'static'
    error('Meson cannot export the functions of a DLL with MSVC: build a static library, or use CMake')
  endif
elif top_level
  add_project_arguments('-Wconversion', '-Wshadow', language: 'cpp')
endif

subdir('src')

if taskgate_install
  subdir('cmake')
endif
if top_level and get_option('tests')
  subdir('test')
endif
if top_level and get_option('examples')
  subdir('examples')
endif
if top_level and get_option('benchmarks')
  subdir('bench')
endif
