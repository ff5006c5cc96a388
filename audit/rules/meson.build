# The table of rules: NAME.cpp defines `Rule NAME()`.
# A rule comes before those whose findings can be its consequences. The last judge takes whatever is left.
rule_names = [
  'placement_conflict',
  'uninitialized_read',
  'state_corruption',
  'unseeded_rng',
  'repeated_sample',
  'seed_reuse',
  'resume_divergence',
  'unstable_branch',
  'implicit_broadcast',
  'device_divergence',
  'mode_divergence',
  'nondeterministic_reduction',
  'unstable_input',
]

rule_sources = []
foreach name : rule_names
  rule_sources += name + '.cpp'
endforeach
configure_file(output: 'rule_names.h', configuration: {'SAMEBITS_RULES(X)': 'X(' + ') X('.join(rule_names) + ')'})

rules_lib = static_library('rules',
  # Reading, aligning and blaming
  'alignment.cpp',
  'analysis.cpp',
  'batch_repeats.cpp',
  'blame.cpp',
  'catalog.cpp',
  'cursor.cpp',
  'difference.cpp',
  'dispute.cpp',
  'draw_index.cpp',
  'ledger.cpp',
  'origins.cpp',
  'overlap.cpp',
  'racing_draws.cpp',
  'recorded_run.cpp',
  'restarts.cpp',
  'rule_table.cpp',
  'wording.cpp',
  rule_sources,
  dependencies: [boost_headers_dep, fmt_dep, trace_dep],
)
rules_dep = declare_dependency(link_with: rules_lib, dependencies: trace_dep)
