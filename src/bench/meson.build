configure_file(input: 'charts_style.h.in', output: 'charts_style.h',
  configuration: {'CSS': import('fs').read('charts.css')},
)

bench_lib = static_library('bench',
  'html.cpp',
  'json.cpp',
  'reader.cpp',
  'report.cpp',
  'sections.cpp',
  'text.cpp',
  'timing.cpp',
  dependencies: [data_dep, fmt_dep, pugixml_dep, report_dep],
)
bench_dep = declare_dependency(link_with: bench_lib, dependencies: report_dep)
