rng_tests = executable('rng_tests', 'draws_test.cpp', 'maths_test.cpp',
  dependencies: [rng_dep, gtest_dep, highway_dep, rapidcheck_dep],
)
test('rng', rng_tests, timeout: 120)
