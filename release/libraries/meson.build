# The libraries that conda-forge lacks in the form that the wheel needs. scripts/wheel unpacks Debian's sources of them
# beside a copy of this file.
project('libraries', 'c', 'cpp', default_options: ['optimization=2', 'debug=false', 'libdir=lib', 'warning_level=0'])
pkgconfig = import('pkgconfig')

# As C++, so that a Lua error is an exception and runs the destructors of our frames.
lua_sources = []
foreach name : ('api auxlib baselib code corolib ctype dblib debug do dump func gc init iolib lex mathlib mem oadlib '
                + 'object opcodes oslib parser state string strlib table tablib tm undump utf8lib vm zio').split()
  lua_sources += configure_file(input: 'lua5.4/src/l' + name + '.c', output: 'l' + name + '.cpp', copy: true)
endforeach
pkgconfig.generate(static_library('lua5.4-c++', lua_sources,
  cpp_args: ['-DLUA_COMPAT_5_3', '-DLUA_USE_POSIX'],
  include_directories: 'lua5.4/src',
  install: true,
))
foreach name : ['lauxlib.h', 'lua.h', 'lua.hpp', 'luaconf.h', 'lualib.h']
  install_headers('lua5.4/src' / name)
endforeach
# Debian's rules generate this header, which only places the modules of `require`.
configure_file(output: 'lua5.4-deb-multiarch.h', configuration: {'DEB_HOST_MULTIARCH': '"x86_64-linux-gnu"'},
  install_dir: get_option('includedir'))

# Shared, because its licence (the LGPL) gives users the right to replace it.
shared_library('csv', 'libcsv/libcsv.c', include_directories: 'libcsv', soversion: 3, install: true)
install_headers('libcsv/csv.h')

# These two go into the modules that the user's Python loads, so they are static.
pkgconfig.generate(static_library('xxhash', 'xxhash/xxhash.c', 'xxhash/xxh_x86dispatch.c', c_args: '-O3', install: true),
  name: 'libxxhash')
install_headers('xxhash/xxhash.h', 'xxhash/xxh_x86dispatch.h')

pkgconfig.generate(static_library('hwy',
  'highway/hwy/aligned_allocator.cc', 'highway/hwy/per_target.cc', 'highway/hwy/targets.cc',
  include_directories: 'highway',
  install: true,
), name: 'libhwy')
install_subdir('highway/hwy', install_dir: get_option('includedir'))
