# The dispatcher picks the widest SIMD at run time. Not every build of xxHash has it.
has_xxh_dispatch = (cpp.has_header('xxh_x86dispatch.h', dependencies: xxhash_dep)
  and cpp.has_function('XXH3_64bits_dispatch', dependencies: xxhash_dep))
xxh_args = has_xxh_dispatch ? ['-DSAMEBITS_XXH_DISPATCH'] : []

trace_writer_sources = files('digest.cpp', 'writer.cpp')
trace_lib = static_library('trace', 'reader.cpp', 'upgrade.cpp', trace_writer_sources,
  cpp_args: xxh_args,
  include_directories: root_include,
  dependencies: [fmt_dep, xxhash_dep],
)
trace_dep = declare_dependency(link_with: trace_lib, include_directories: root_include)
