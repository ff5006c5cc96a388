# Before 1.0 a minor release may change the ABI.
version_parts = meson.project_version().split('.')

shared_library('samebits', 'run.cpp', 'stream.cpp', 'tensor.cpp',
  include_directories: 'include',
  dependencies: engine_dep,
  gnu_symbol_visibility: 'inlineshidden',
  link_args: '-Wl,--exclude-libs,ALL',
  soversion: version_parts[0] + '.' + version_parts[1],
  install: true,
)

install_subdir('include/samebits', install_dir: get_option('includedir'))

# Relative to the file itself, so that the prefix can move.
pkgconfig_dir = get_option('libdir') / 'pkgconfig'
to_headers = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / pkgconfig_dir, get_option('prefix') / get_option('includedir'), check: true)
configure_file(input: 'samebits.pc.in', output: 'samebits.pc',
  configuration: {'includedir': to_headers.stdout().strip(), 'version': meson.project_version()},
  install_dir: pkgconfig_dir,
)

install_data('example/regression.cpp', install_dir: get_option('datadir') / 'samebits/example')
