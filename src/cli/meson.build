program_options_dep = dependency('boost', modules: ['program_options'], include_type: 'system')

cli_lib = static_library('cli',
  'audit.cpp',
  'bench.cpp',
  'capsule.cpp',
  'capsule_children.cpp',
  'devices.cpp',
  'diff.cpp',
  'event_json.cpp',
  'explain.cpp',
  'gate.cpp',
  'limit_options.cpp',
  'merge.cpp',
  'options.cpp',
  'output.cpp',
  'parser.cpp',
  'replay.cpp',
  'report_output.cpp',
  'run.cpp',
  'show.cpp',
  'spelling.cpp',
  cpp_args: cpp.get_supported_arguments('-Wno-subobject-linkage'),  # in a unity build GCC takes sources for headers
  dependencies: [bench_dep, data_dep, diff_dep, fmt_dep, gate_dep, program_options_dep, runner_dep],
)
cli_dep = declare_dependency(link_with: cli_lib, dependencies: [fmt_dep, runner_dep])
