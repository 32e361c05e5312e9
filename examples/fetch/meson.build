fetch_deps = [
  dependency('CLI11', required: false, include_type: 'system'),
  dependency('libcurl', version: '>=7.85', required: false, include_type: 'system'),
]
if not (fetch_deps[0].found() and fetch_deps[1].found())
  message('skipping the fetch example: it needs CLI11 and libcurl 7.85')
  subdir_done()
endif

fetch = executable('fetch', 'main.cpp', dependencies: [taskgate_dep, fetch_deps])
tested_examples += {'fetch': fetch}
