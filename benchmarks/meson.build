# Built only on request, by scripts/bench.
benchmark_dep = dependency('benchmark', include_type: 'system', required: false, disabler: true)
openblas_dep = dependency('openblas', include_type: 'system', required: false, disabler: true)

executable('kernel_benchmarks', 'baselines.cpp', 'cases.cpp', 'main.cpp',
  cpp_args: '-O3',
  dependencies: [ops_dep, benchmark_dep, openblas_dep, clblast_dep, fmt_dep, highway_dep, opencl_dep, random123_dep],
  override_options: per_simd_target,
  build_by_default: false,
)

subdir('end_to_end')
