# The hook runs the samebits on PATH, so pre-commit builds nothing. An environment of the hook's own would also hide the
# project's Python, which the audit must run.
- id: samebits-gate
  name: samebits gate
  description: Fails on a new reproducibility finding, or on other bits than samebits.lock holds.
  entry: samebits gate
  language: system
  pass_filenames: false
  files: \.(py|ipynb|lua|cl|csv|npy|toml|ya?ml|json|lock)$
