# A folder of drivers that offers PoCL and Oclgrind, which registers none itself.
drivers = {'oclgrind': '/usr/lib/oclgrind/liboclgrind-rt-icd.so', 'pocl': 'libpocl.so.2'}
foreach name, library : drivers
  configure_file(input: 'driver.icd.in', output: name + '.icd', configuration: {'library': library})
endforeach

ops_tests = executable('ops_tests',
  'support.cpp', 'devices_test.cpp', 'gradients_test.cpp', 'oracle_test.cpp', 'semantics_test.cpp',
  dependencies: [ops_dep, gtest_dep, highway_dep, rapidcheck_dep],
)
test('ops', ops_tests, env: {'OCL_ICD_VENDORS': meson.current_build_dir()}, timeout: 600)
