test('trace', executable('trace_test', 'trace_test.cpp', dependencies: [trace_dep, gtest_dep, gmock_dep, threads_dep]))
