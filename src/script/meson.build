fs = import('fs')

lua_dep = dependency('lua5.4-c++', include_type: 'system')
timers_dep = cpp.find_library('rt')  # a library of its own before glibc 2.34

# In the order in which they run.
library_files = [
  'core.lua',
  'sandbox.lua',
  'checks.lua',
  'tensors.lua',
  'operations.lua',
  'layout.lua',
  'random.lua',
  'structure.lua',
  'control.lua',
  'run.lua',
  'nn.lua',
  'nn_layers.lua',
  'losses.lua',
  'optim.lua',
  'optim_schedules.lua',
  'optim_rules.lua',
  'optim_wrappers.lua',
  'data.lua',
  'data_files.lua',
  'errors.lua',
  'seal.lua',
]

library_entries = []
foreach name : library_files
  library_entries += '{"' + name + '", R"lua(' + fs.read('lua' / name) + ')lua"},'
endforeach

library_source = configure_file(
  input: 'library.cpp.in',
  output: 'library.cpp',
  configuration: {'files': '\n'.join(library_entries)},
)

script_lib = static_library('script',
  'allocator.cpp',
  'bind_control.cpp',
  'bind_data.cpp',
  'bind_ops.cpp',
  'bind_random.cpp',
  'bind_run.cpp',
  'bind_sandbox.cpp',
  'bind_tensors.cpp',
  'bind_variables.cpp',
  'binding.cpp',
  'host.cpp',
  'kernel_source.cpp',
  'readable_path.cpp',
  'scenario.cpp',
  'sources.cpp',
  'watchdog.cpp',
  library_source,
  include_directories: root_include,
  dependencies: [capsule_dep, engine_dep, lua_dep, timers_dep],
)

script_dep = declare_dependency(link_with: script_lib, include_directories: root_include, dependencies: [trace_dep])
