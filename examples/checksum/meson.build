checksum_deps = [
  dependency('CLI11', required: false, include_type: 'system'),
  dependency('libcrypto', required: false, include_type: 'system'),
]
if not (checksum_deps[0].found() and checksum_deps[1].found())
  message('skipping the checksum example: it needs CLI11 and OpenSSL')
  subdir_done()
endif

checksum = executable('checksum', 'main.cpp', dependencies: [taskgate_dep, checksum_deps])
tested_examples += {'checksum': checksum}
