# Random123 installs no pkg-config file.
if cpp.has_header('Random123/philox.h')
  random123_dep = declare_dependency()
  random123_args = []
else
  random123_dep = subproject('random123').get_variable('random123_dep')
  random123_args = subproject('random123').get_variable('include_args')
endif

# Targets without fused multiply-add would gain little over the scalar one, and SVE's vectors cannot be put in arrays.
highway_dep = declare_dependency(
  dependencies: dependency('libhwy', include_type: 'system'),
  compile_args: '-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)',
)

# These let the compiler vectorise the portable maths. Neither changes a result.
vectorise_args = ['-O3', '-fno-math-errno', '-fno-trapping-math']

# Highway includes a source once for each target, which a unity build cannot do.
per_simd_target = ['unity=off']

rng_lib = static_library('rng',
  'draw.cpp', 'fill.cpp', 'stream.cpp', 'tensorflow_seeding.cpp',
  cpp_args: vectorise_args,
  override_options: per_simd_target,
  include_directories: root_include,
  dependencies: [highway_dep, random123_dep],
)
rng_dep = declare_dependency(link_with: rng_lib, include_directories: root_include)
