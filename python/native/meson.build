# Only the headers: the interpreter that loads the module supplies the functions.
python_headers_dep = dependency('python3', version: '>=3.10', include_type: 'system').partial_dependency(
  compile_args: true, includes: true)

# The modules are loaded into the user's Python, so they must not bring a libstdc++ older than its packages need.
self_contained = cpp.get_supported_link_arguments('-static-libstdc++', '-static-libgcc', '-Wl,--exclude-libs,ALL')
# Hidden visibility still exports instances of the standard library's templates, which other modules could bind to.
self_contained += '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'

native_recorder = shared_module('samebits_recorder',
  'attempts.cpp',
  'digests.cpp',
  'event_writer.cpp',
  'late_digests.cpp',
  'lines.cpp',
  'module.cpp',
  'stacks.cpp',
  'torch_ops.cpp',
  'torch_tensors.cpp',
  trace_writer_sources,
  cpp_args: xxh_args + ['-DFMT_HEADER_ONLY', '-DPy_LIMITED_API=0x030A0000'],
  link_args: self_contained,
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: root_include,
  dependencies: [fmt_dep.partial_dependency(includes: true), python_headers_dep, random123_dep, threads_dep,
                 xxhash_dep],
  install: true,
  install_dir: recorder_dir,
)

native_numerics = shared_module('samebits_numerics',
  'numerics/call_watch.cpp',
  'numerics/module.cpp',
  'numerics/torch_host.cpp',
  cpp_args: '-DPy_LIMITED_API=0x030A0000',
  link_args: self_contained,
  gnu_symbol_visibility: 'inlineshidden',
  dependencies: [cpp.find_library('dl'), nn_dep, python_headers_dep, threads_dep],
  install: true,
  install_dir: recorder_dir,
)
