program_options_dep = dependency('boost', modules: ['program_options'], include_type: 'system')
# Only its headers are used, so there is no library to link or to ship.
toml_dep = dependency('tomlplusplus', include_type: 'system').partial_dependency(compile_args: true, includes: true)

cli_lib = static_library('cli',
  'audit.cpp',
  'bench.cpp',
  'capsule.cpp',
  'capsule_children.cpp',
  'configuration.cpp',
  'describe.cpp',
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
  'pyproject.cpp',
  'replay.cpp',
  'report_output.cpp',
  'run.cpp',
  'show.cpp',
  cpp_args: cpp.get_supported_arguments('-Wno-subobject-linkage'),  # in a unity build GCC takes sources for headers
  dependencies: [bench_dep, data_dep, diff_dep, fmt_dep, gate_dep, program_options_dep, runner_dep, toml_dep],
)
cli_dep = declare_dependency(link_with: cli_lib, dependencies: [fmt_dep, runner_dep])
