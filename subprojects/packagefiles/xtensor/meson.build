project('xtensor', version: '0.24.3', license: 'BSD-3-Clause')

xtensor_dep = declare_dependency(
  include_directories: include_directories('include', is_system: true),
  dependencies: dependency('xtl', include_type: 'system'),
)
