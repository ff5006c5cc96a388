# Copy into .gitlab-ci.yml. It expects samebits as a submodule at third_party/samebits. Add `parallel: N` for N shards.
samebits:
  image: debian:12
  variables:
    GIT_SUBMODULE_STRATEGY: normal
    GATE_TARGETS: scenarios
  script:
    - >-
      third_party/samebits/scripts/gate-with-reports samebits-reports
      --shard "${CI_NODE_INDEX:-1}/${CI_NODE_TOTAL:-1}" $GATE_TARGETS
  artifacts:
    when: always
    paths: [samebits-reports]
    reports:
      junit: samebits-reports/samebits.xml
