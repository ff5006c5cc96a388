# Copy into .gitlab-ci.yml. It expects samebits as a submodule at third_party/samebits. Add `parallel: N` for N shards.
# The job uses the wheel that $SAMEBITS_WHEEL names, or that of the submodule's release. Without either it compiles.
samebits:
  image: python:3.12-bookworm
  variables:
    GIT_SUBMODULE_STRATEGY: normal
    GATE_TARGETS: scenarios # or nothing, for the targets in pyproject.toml
  script:
    - >-
      third_party/samebits/scripts/gate-with-reports samebits-reports
      --shard "${CI_NODE_INDEX:-1}/${CI_NODE_TOTAL:-1}" $GATE_TARGETS
  artifacts:
    when: always
    paths: [samebits-reports]
    reports:
      junit: samebits-reports/samebits.xml
