# What is installed beside the command and the libraries.
source_root = meson.project_source_root()

python_folders = run_command('find', source_root / 'python/samebits', '-type', 'd', '-printf', '%P\n', check: true)
caches = ['__pycache__']
foreach folder : python_folders.stdout().split()
  caches += folder / '__pycache__'
endforeach
foreach package : ['boot', 'samebits']
  install_subdir(source_root / 'python' / package, install_dir: recorder_dir / 'python', exclude_directories: caches)
endforeach

install_subdir(source_root / 'scenarios', install_dir: share_dir / 'samebits')
install_data('sb.lua', install_dir: share_dir / 'samebits/lua')
install_subdir(source_root / 'docs', install_dir: share_dir / 'doc/samebits', strip_directory: true)

if meson.can_run_host_binaries()
  custom_target('man_page_and_completions',
    input: ['generate.py', 'completions.py', 'description.py', 'man_page.py'],
    output: ['samebits.1', 'samebits', 'samebits.fish', '_samebits'],
    command: [find_program('python3'), '-B', '@INPUT0@', samebits, '@OUTPUT@'],
    install: true,
    install_dir: [
      (get_option('wheel') ? share_dir / 'man' : get_option('mandir')) / 'man1',
      share_dir / 'bash-completion/completions',
      share_dir / 'fish/vendor_completions.d',
      share_dir / 'zsh/site-functions',
    ],
  )
endif

if get_option('wheel')
  python = import('python').find_installation()
  python.install_sources(source_root / 'python/pytest_samebits.py', pure: true)
  # So that a program's `import samebits` works outside an audit too.
  python.install_sources(source_root / 'python/samebits/__init__.py', subdir: 'samebits', pure: true)
  # samebits.reproducible() needs these, and nothing else of the recorder.
  python.install_sources(source_root / 'python/samebits/recorder/__init__.py',
    source_root / 'python/samebits/recorder/hooks.py', subdir: 'samebits/recorder', pure: true)
  install_subdir(source_root / 'python/samebits/numerics', install_dir: python.get_install_dir(pure: true) / 'samebits',
    exclude_directories: ['__pycache__', 'ops/__pycache__'])
endif
