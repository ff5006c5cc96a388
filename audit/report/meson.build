boost_headers_dep = dependency('boost', include_type: 'system')

report_lib = static_library('report',
  'fingerprint.cpp',
  'json.cpp',
  'report.cpp',
  'source.cpp',
  'terminal.cpp',
  'text.cpp',
  include_directories: root_include,
  dependencies: [boost_headers_dep, fmt_dep, json_dep, rules_dep],
)
report_dep = declare_dependency(link_with: report_lib, include_directories: root_include, dependencies: json_dep)
