# A folder of drivers that offers PoCL, Mesa's rusticl and Oclgrind, which registers none itself.
drivers = {'oclgrind': '/usr/lib/oclgrind/liboclgrind-rt-icd.so', 'pocl': 'libpocl.so.2',
           'rusticl': 'libRusticlOpenCL.so.1'}
foreach name, library : drivers
  configure_file(input: 'driver.icd.in', output: name + '.icd', configuration: {'library': library})
endforeach

ops_tests = executable('ops_tests',
  'support.cpp', 'devices_test.cpp', 'gradients_test.cpp', 'oracle_test.cpp', 'semantics_test.cpp',
  dependencies: [ops_dep, gtest_dep, highway_dep, rapidcheck_dep],
)
vendors = {'OCL_ICD_VENDORS': meson.current_build_dir()}
test('ops', ops_tests, args: '--gtest_filter=-*Rusticl', env: vendors, timeout: 600)

# Rusticl offers the processor only when asked: by the first variable in Mesa 22, and by the second later.
# Its compiler is slow, and the sanitizers would mostly watch that.
if get_option('b_sanitize') == 'none'
  test('rusticl', ops_tests, args: '--gtest_filter=*Rusticl', timeout: 600, priority: 1,
    env: vendors + {'LP_CL': '1', 'RUSTICL_ENABLE': 'llvmpipe'},
  )
endif
