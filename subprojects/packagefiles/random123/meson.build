project('random123', version: '1.14.0', license: 'BSD-3-Clause')

random123_dep = declare_dependency(include_directories: include_directories('include', is_system: true))

# For the step that embeds philox.h in the OpenCL program.
include_args = ['-isystem', meson.current_source_dir() / 'include']
