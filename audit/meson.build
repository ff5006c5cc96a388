subdir('trace')

# The table of rules: rules/NAME.cpp defines `Rule NAME()`.
# A rule comes before those whose findings can be its consequences. The last judge takes whatever is left.
rule_names = [
  'placement_conflict',
  'uninitialized_read',
  'state_corruption',
  'unseeded_rng',
  'shared_state_race',
  'repeated_sample',
  'seed_reuse',
  'resume_divergence',
  'unstable_branch',
  'unread_predicate',
  'implicit_broadcast',
  'batch_dependence',
  'device_divergence',
  'mode_divergence',
  'nondeterministic_reduction',
  'unstable_input',
]

rule_sources = []
foreach name : rule_names
  rule_sources += 'rules' / name + '.cpp'
endforeach
configure_file(output: 'rule_names.h', configuration: {'SAMEBITS_RULES(X)': 'X(' + ') X('.join(rule_names) + ')'})

rules_lib = static_library('analysis',
  'compare/alignment.cpp',
  'compare/causes.cpp',
  'compare/comparison.cpp',
  'compare/difference.cpp',
  'compare/origins.cpp',
  'compare/other_results.cpp',
  'compare/restores.cpp',
  'draws/batch_repeats.cpp',
  'draws/copies.cpp',
  'draws/draw_index.cpp',
  'draws/excuses.cpp',
  'draws/influence.cpp',
  'draws/lineage.cpp',
  'draws/overlap.cpp',
  'draws/racing_draws.cpp',
  'draws/restarts.cpp',
  'draws/unstable_seeds.cpp',
  'findings/analysis.cpp',
  'findings/ledger.cpp',
  'findings/reading.cpp',
  'findings/resume_advice.cpp',
  'findings/repairs.cpp',
  'findings/rule_table.cpp',
  'findings/whereabouts.cpp',
  'findings/wording.cpp',
  'read/catalog.cpp',
  'read/cursor.cpp',
  'read/experiments.cpp',
  'read/recorded_run.cpp',
  'read/results.cpp',
  'read/words.cpp',
  rule_sources,
  dependencies: [boost_headers_dep, fmt_dep, trace_dep],
)
rules_dep = declare_dependency(link_with: rules_lib, dependencies: trace_dep)

subdir('changes')
subdir('report')
