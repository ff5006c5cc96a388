capsule_lib = static_library('capsule', 'capsule.cpp', 'shrink.cpp', 'trial.cpp',
  include_directories: root_include,
  dependencies: [data_dep, fmt_dep, trace_dep],
)
capsule_dep = declare_dependency(link_with: capsule_lib, dependencies: [data_dep, trace_dep])
