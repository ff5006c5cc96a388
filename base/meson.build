base_lib = static_library('base', 'files.cpp', 'spelling.cpp', 'text.cpp', include_directories: root_include, dependencies: fmt_dep)
base_dep = declare_dependency(link_with: base_lib, include_directories: root_include)

encoding_lib = static_library('encoding', 'encoding.cpp',
  dependencies: [base_dep, fmt_dep, dependency('icu-i18n', include_type: 'system'), dependency('icu-uc', include_type: 'system')],
)
encoding_dep = declare_dependency(link_with: encoding_lib, dependencies: base_dep)
