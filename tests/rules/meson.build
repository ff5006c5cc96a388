test('rules', executable('rules_test',
  'batch_test.cpp', 'comparison_test.cpp', 'influence_test.cpp', 'single_run_test.cpp',
  dependencies: [rules_dep, gtest_dep, gmock_dep]))
