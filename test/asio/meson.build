names = ['coroutine_test']
if cpp.has_header('asio.hpp')
  names += 'asio_test'
else
  message('skipping the Asio tests: asio.hpp was not found')
endif

foreach name : names
  test(
    name,
    executable(name, name + '.cpp', dependencies: [doctest_main_dep, taskgate_dep]),
    timeout: 120,
  )
endforeach

# These are slow to compile or need Boost, so they are built only when named.
on_demand = {
  'tokens_test': ['tokens_test.cpp'],
  'boost_asio_test': ['asio_test.cpp', 'tokens_test.cpp'],
  'editions_test': ['editions_test.cpp'],
}
foreach name, sources : on_demand
  executable(
    name,
    sources,
    cpp_args: name == 'boost_asio_test' ? ['-DTEST_BOOST_ASIO'] : [],
    dependencies: [doctest_main_dep, taskgate_dep],
    build_by_default: false,
  )
endforeach
