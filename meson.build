project('samebits', 'cpp',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: [
    'cpp_std=c++20', 'optimization=2', 'debug=false', 'warning_level=2', 'b_staticpic=true',
    # Most of a build goes into parsing the same headers, so each library is compiled as one file.
    'unity=on', 'unity_size=64',
  ],
)

cpp = meson.get_compiler('cpp')

# Contracting a*b+c into one fused operation would make the bits depend on the compiler.
add_project_arguments('-ffp-contract=off', '-Wno-missing-field-initializers',
  '-DSAMEBITS_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'cpp')
endif

root_include = include_directories('.')
boost_headers_dep = dependency('boost', include_type: 'system')
fmt_dep = dependency('fmt', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')
threads_dep = dependency('threads')
xxhash_dep = dependency('libxxhash', include_type: 'system')

# The command looks for its recorder in ../lib/samebits. A wheel's data folder is the root of the prefix.
share_dir = get_option('wheel') ? get_option('datadir') / 'share' : get_option('datadir')
recorder_dir = (get_option('wheel') ? get_option('datadir') : import('fs').parent(get_option('bindir'))) / 'lib/samebits'

# In dependency order: a folder can link only to those above it.
subdir('base')
subdir('rng')
subdir('ops')
subdir('audit')
python_modules = []
if get_option('b_sanitize') == 'none'  # a plain Python cannot load a sanitized module
  subdir('python/native')
  python_modules = [native_numerics, native_recorder]
endif
subdir('src/data')
subdir('src/capsule')
subdir('src/engine')
subdir('src/script')
subdir('src/isolation')
subdir('src/preload')
subdir('src/runner')
subdir('src/diff')
subdir('src/gate')
subdir('src/bench')
subdir('src/cli')

# Here, so that it is built at the top of the build folder, where it finds the recorder's library.
samebits = executable('samebits', 'src/cli/main.cpp',
  dependencies: [cli_dep, ops_dep, script_dep, threads_dep],
  link_depends: [python_modules, shortcut_lib, python_start_lib],
  install: true,
)

subdir('benchmarks')

if not get_option('wheel')
  subdir('library')
endif
subdir('install')

if get_option('tests')
  subdir('tests')
endif
