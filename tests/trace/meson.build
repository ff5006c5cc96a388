test('trace', executable('trace_test', 'c_api_test.cpp', 'trace_test.cpp',
  link_with: trace_c_api,
  dependencies: [trace_dep, gtest_dep, gmock_dep, threads_dep],
))
