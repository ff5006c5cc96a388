gate_lib = static_library('gate', 'bits.cpp', 'environment.cpp', 'gate.cpp', 'lock.cpp', 'manuals.cpp', 'parts.cpp',
  'program_results.cpp', 'text.cpp', 'version1.cpp',
  dependencies: [data_dep, fmt_dep, runner_dep],
)
gate_dep = declare_dependency(link_with: gate_lib, dependencies: runner_dep)
