test('report', executable('report_test', 'ci_formats_test.cpp', 'report_test.cpp',
  dependencies: [report_dep, gtest_dep, gmock_dep]))
