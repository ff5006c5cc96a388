test('data', executable('data_test', 'binary_files_test.cpp', 'csv_test.cpp',
  dependencies: [data_dep, gtest_dep, gmock_dep]))
