# Preloaded into the user's programs, so it takes no sanitizer's runtime with it.
python_start_lib = shared_library('samebits_python_start', 'python_start.cpp',
  cpp_args: '-fno-exceptions',
  override_options: ['b_sanitize=none', 'unity=off'],
  install: true,
  install_dir: recorder_dir,
)
