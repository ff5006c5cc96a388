readers_lib = static_library('fuzz_readers', 'readers.cpp', 'libfuzzer.cpp',
  dependencies: [capsule_dep, fmt_dep, gate_dep],
)

test('fuzz-corpus', executable('corpus_test', 'corpus_test.cpp',
  cpp_args: '-DSAMEBITS_CORPUS="@0@"'.format(meson.current_source_dir() / 'corpus'),
  link_with: readers_lib,
  dependencies: [data_dep, gtest_dep],
), timeout: 120)

if get_option('fuzz')
  executable('fuzzer', link_whole: readers_lib, link_args: '-fsanitize=fuzzer', build_by_default: false)
endif
