test('runner', executable('runner_test', 'runner_test.cpp', dependencies: [runner_dep, gtest_dep, gmock_dep]))
