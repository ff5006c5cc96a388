tbb_dep = dependency('tbb', include_type: 'system')
xtensor_dep = dependency('xtensor', include_type: 'system')
clblast_dep = dependency('clblast', include_type: 'system', required: false)
if not clblast_dep.found()
  cmake = import('cmake')
  clblast_options = cmake.subproject_options()
  clblast_options.add_cmake_defines({'BUILD_SHARED_LIBS': false, 'TUNERS': false, 'CMAKE_POSITION_INDEPENDENT_CODE': true})
  # Its work is done on the device, and GCC 16 would spend many minutes optimising its tuning tables.
  clblast_options.append_compile_args('cpp', '-w', '-O0')
  clblast_dep = cmake.subproject('clblast', options: clblast_options).dependency('clblast', include_type: 'system')
endif
opencl_dep = declare_dependency(
  dependencies: dependency('OpenCL', include_type: 'system'),
  compile_args: '-DCL_TARGET_OPENCL_VERSION=120',
)

opencl_program = custom_target('opencl_program',
  input: ['opencl/embed.py', 'opencl/kernels/program.cl'],
  output: 'opencl_program.cpp',
  depfile: 'opencl_program.d',
  command: [find_program('python3'), '@INPUT0@', meson.project_source_root(), '@INPUT1@', '@OUTPUT@', '@DEPFILE@',
            cpp.cmd_array(), random123_args],
)

# The loops that decide the speed.
ops_kernels = static_library('ops_kernels',
  'cpu/indexing.cpp', 'cpu/layout.cpp', 'cpu/loops.cpp', 'cpu/multiply.cpp', 'cpu/reduce.cpp', 'tensor.cpp',
  cpp_args: vectorise_args,
  override_options: per_simd_target,
  dependencies: [rng_dep, fmt_dep, highway_dep, xtensor_dep],
)

# The layers of neural networks on strided memory, for PyTorch's programs.
nn_loops = static_library('nn_loops',
  'nn/contraction.cpp', 'nn/formula_loops.cpp', 'nn/norms.cpp', 'nn/softmax.cpp',
  cpp_args: vectorise_args,
  override_options: per_simd_target,
  dependencies: [rng_dep, highway_dep],
  build_by_default: false,
)
nn_lib = static_library('nn',
  'nn/array.cpp', 'nn/attention.cpp', 'nn/convolution.cpp', 'nn/elementwise.cpp', 'nn/pooling.cpp', 'nn/primitives.cpp',
  cpp_args: vectorise_args,
  link_with: [nn_loops, ops_kernels],
  dependencies: [rng_dep, highway_dep],
  build_by_default: false,
)
nn_dep = declare_dependency(link_with: nn_lib, dependencies: [rng_dep, highway_dep])

ops_lib = static_library('ops',
  'backend.cpp', 'device.cpp', 'host.cpp', 'memory_limits.cpp', 'op.cpp', 'program.cpp', 'shapes.cpp',
  'cpu/device.cpp', 'cpu/map.cpp', 'cpu/reductions.cpp', 'cpu/thread_pool.cpp', 'cpu/transposed_weights.cpp',
  'opencl/builtins.cpp', 'opencl/custom.cpp', 'opencl/device.cpp', 'opencl/runtime.cpp', 'opencl/self_test.cpp',
  'opencl/signature.cpp', opencl_program,
  'oracle/accumulation.cpp', 'oracle/compare.cpp', 'oracle/elementwise.cpp', 'oracle/judge.cpp',
  'table/definitions.cpp', 'table/elementwise.cpp', 'table/indexing.cpp', 'table/layout.cpp', 'table/products.cpp',
  'table/reductions.cpp',
  link_whole: ops_kernels,
  dependencies: [rng_dep, fmt_dep, highway_dep, tbb_dep, opencl_dep, clblast_dep],
)
ops_dep = declare_dependency(link_with: ops_lib, dependencies: rng_dep)
