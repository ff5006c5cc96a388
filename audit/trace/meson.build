# The dispatcher picks the widest SIMD at run time. Not every build of xxHash has it.
has_xxh_dispatch = (cpp.has_header('xxh_x86dispatch.h', dependencies: xxhash_dep)
  and cpp.has_function('XXH3_64bits_dispatch', dependencies: xxhash_dep))
xxh_args = has_xxh_dispatch ? ['-DSAMEBITS_XXH_DISPATCH'] : []

trace_lib = static_library('trace', 'digest.cpp', 'reader.cpp', 'upgrade.cpp', 'writer.cpp',
  cpp_args: xxh_args,
  include_directories: root_include,
  dependencies: [fmt_dep, xxhash_dep],
)
trace_dep = declare_dependency(link_with: trace_lib, include_directories: root_include)

# Loaded into the user's Python before anything else, so it must not bring a libstdc++ older than its packages need.
trace_c_api = shared_library('samebits_trace', 'c_api.cpp', 'digest.cpp', 'writer.cpp',
  cpp_args: xxh_args + ['-DFMT_HEADER_ONLY'],
  link_args: cpp.get_supported_link_arguments('-static-libstdc++', '-static-libgcc', '-Wl,--exclude-libs,ALL'),
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: root_include,
  dependencies: [fmt_dep.partial_dependency(includes: true), json_dep, xxhash_dep],
  install: true,
  install_dir: recorder_dir,
)
