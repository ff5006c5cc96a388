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

# Only the headers: the interpreter that loads the module supplies the functions.
python_headers_dep = dependency('python3', version: '>=3.10', include_type: 'system').partial_dependency(
  compile_args: true, includes: true)

# Loaded into the user's Python before anything else, so it must not bring a libstdc++ older than its packages need.
trace_c_api = shared_module('samebits_trace',
  '../../python/native/digests.cpp',
  '../../python/native/event_writer.cpp',
  '../../python/native/lines.cpp',
  '../../python/native/module.cpp',
  '../../python/native/stacks.cpp',
  '../../python/native/torch_ops.cpp',
  '../../python/native/torch_tensors.cpp',
  trace_writer_sources,
  cpp_args: xxh_args + ['-DFMT_HEADER_ONLY', '-DPy_LIMITED_API=0x030A0000'],
  link_args: cpp.get_supported_link_arguments('-static-libstdc++', '-static-libgcc', '-Wl,--exclude-libs,ALL'),
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: root_include,
  dependencies: [fmt_dep.partial_dependency(includes: true), python_headers_dep, random123_dep, xxhash_dep],
  install: true,
  install_dir: recorder_dir,
)
