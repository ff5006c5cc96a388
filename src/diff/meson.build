diff_lib = static_library('diff', 'explain.cpp', 'rounds.cpp', 'version.cpp',
  dependencies: [base_dep, changes_dep, fmt_dep, runner_dep],
)
diff_dep = declare_dependency(link_with: diff_lib, dependencies: changes_dep)
