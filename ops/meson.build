tbb_dep = dependency('tbb', include_type: 'system')
xtensor_dep = dependency('xtensor', include_type: 'system')

# The loops that decide the speed.
ops_kernels = static_library('ops_kernels',
  'cpu/indexing.cpp', 'cpu/layout.cpp', 'cpu/loops.cpp', 'cpu/multiply.cpp', 'cpu/reduce.cpp', 'tensor.cpp',
  cpp_args: vectorise_args,
  dependencies: [rng_dep, fmt_dep, highway_dep, xtensor_dep],
)

ops_lib = static_library('ops',
  'backend.cpp', 'device.cpp', 'host.cpp', 'op.cpp', 'program.cpp', 'shapes.cpp',
  'cpu/device.cpp', 'cpu/map.cpp', 'cpu/workers.cpp',
  'oracle/accumulation.cpp', 'oracle/compare.cpp', 'oracle/elementwise.cpp', 'oracle/judge.cpp',
  'table/definitions.cpp', 'table/elementwise.cpp', 'table/indexing.cpp', 'table/layout.cpp', 'table/products.cpp',
  'table/reductions.cpp',
  link_whole: ops_kernels,
  dependencies: [rng_dep, fmt_dep, highway_dep, tbb_dep],
)
ops_dep = declare_dependency(link_with: ops_lib, dependencies: rng_dep)
