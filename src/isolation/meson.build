isolation_lib = static_library('isolation',
  'call_table.cpp',
  'changes.cpp',
  'copy.cpp',
  'journal.cpp',
  'layer.cpp',
  'listings.cpp',
  'marks.cpp',
  'places.cpp',
  'thread.cpp',
  'tracer.cpp',
  'translator.cpp',
  'view.cpp',
  dependencies: [base_dep, fmt_dep],
)
isolation_dep = declare_dependency(link_with: isolation_lib, dependencies: base_dep)

# Preloaded into the user's programs, so it takes no sanitizer's runtime with it.
shortcut_lib = shared_library('samebits_shortcut', 'shortcut.cpp',
  cpp_args: '-fno-exceptions',
  include_directories: root_include,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['b_sanitize=none', 'unity=off'],
  install: true,
  install_dir: recorder_dir,
)
