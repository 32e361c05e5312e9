# A user's project. It takes an installed taskgate, or else subprojects/taskgate.

project('consumer', 'cpp', default_options: ['cpp_std=c++23', 'warning_level=0', 'buildtype=plain'])

taskgate = dependency('taskgate', version: '>=0.3', allow_fallback: true)
redis = dependency('taskgate-redis')

test('consumer', executable('consumer', 'main.cpp', cpp_args: '-DWITH_REDIS', dependencies: redis))
test(
  'plugin',
  executable('plugin_host', 'plugin_host.cpp', dependencies: dependency('dl')),
  args: shared_library('plugin', 'plugin.cpp', dependencies: taskgate),
)
