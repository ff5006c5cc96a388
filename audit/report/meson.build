pugixml_dep = dependency('pugixml', include_type: 'system')

configure_file(input: 'html/page_style.h.in', output: 'page_style.h',
  configuration: {'CSS': import('fs').read('html/page.css')},
)

report_lib = static_library('report',
  'changes/documents.cpp',
  'changes/side_by_side.cpp',
  'comments.cpp',
  'fingerprint.cpp',
  'html/frame.cpp',
  'html/page.cpp',
  'html/pictures.cpp',
  'json.cpp',
  'junit.cpp',
  'markdown.cpp',
  'notebook.cpp',
  'report.cpp',
  'sarif.cpp',
  'source.cpp',
  'terminal.cpp',
  'text.cpp',
  'wording.cpp',
  include_directories: root_include,
  dependencies: [boost_headers_dep, changes_dep, encoding_dep, fmt_dep, json_dep, pugixml_dep, rules_dep],
)
report_dep = declare_dependency(link_with: report_lib, include_directories: root_include, dependencies: json_dep)
