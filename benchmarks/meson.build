# Built only on request, by scripts/bench.
benchmark_dep = dependency('benchmark', include_type: 'system', required: false, disabler: true)
openblas_dep = dependency('openblas', include_type: 'system', required: false, disabler: true)
xsimd_dep = dependency('xsimd', include_type: 'system', required: false, disabler: true)

xtensor_rivals = []
if host_machine.cpu_family() == 'x86_64'
  foreach target, processor : {'avx512': 'skylake-avx512', 'avx2': 'haswell'}
    xtensor_rivals += shared_library('xtensor_' + target, 'xtensor_maths.cpp',
      cpp_args: ['-O3', '-ffp-contract=fast', '-march=' + processor, '-DXTENSOR_MATHS=xtensor_' + target,
                 '-w'],  # GCC 12 warns of its own AVX-512 intrinsics
      gnu_symbol_visibility: 'inlineshidden',
      include_directories: root_include,
      dependencies: [xtensor_dep, xsimd_dep],
      build_by_default: false,
    )
  endforeach
endif

executable('kernel_benchmarks', 'baselines.cpp', 'cases.cpp', 'main.cpp',
  cpp_args: '-O3',
  dependencies: [ops_dep, benchmark_dep, openblas_dep, clblast_dep, fmt_dep, highway_dep, opencl_dep, random123_dep],
  link_with: xtensor_rivals,
  override_options: per_simd_target,
  build_by_default: false,
)

subdir('end_to_end')
