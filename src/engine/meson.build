engine_deps = [ops_dep, rng_dep, trace_dep, data_dep, fmt_dep]

engine_lib = static_library('engine',
  'accesses.cpp',
  'autodiff.cpp',
  'batch_axes.cpp',
  'builder.cpp',
  'control_flow.cpp',
  'dataflow.cpp',
  'draws.cpp',
  'fused_kernel.cpp',
  'graph_function.cpp',
  'journal.cpp',
  'placer.cpp',
  'prober.cpp',
  'program.cpp',
  'randomness.cpp',
  'runtime.cpp',
  'schedule.cpp',
  'sensitivity.cpp',
  'session.cpp',
  'simplify.cpp',
  'state.cpp',
  'training_loop.cpp',
  include_directories: root_include,
  dependencies: engine_deps,
)

engine_dep = declare_dependency(link_with: engine_lib, dependencies: engine_deps)
