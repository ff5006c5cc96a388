base_lib = static_library('base', 'files.cpp', 'text.cpp', include_directories: root_include, dependencies: fmt_dep)
base_dep = declare_dependency(link_with: base_lib, include_directories: root_include)
