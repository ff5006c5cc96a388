libcsv_dep = cpp.find_library('csv', has_headers: 'csv.h')

data_library = static_library('data',
  'checkpoint.cpp', 'csv_layout.cpp', 'csv_number.cpp', 'csv_reader.cpp', 'csv_rows.cpp', 'npy.cpp',
  include_directories: root_include,
  dependencies: [encoding_dep, fmt_dep, libcsv_dep, xxhash_dep],
)
data_dep = declare_dependency(link_with: data_library, include_directories: root_include,
  dependencies: [encoding_dep, ops_dep])
