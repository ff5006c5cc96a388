name: samebits gate
description: Fails when training has a new reproducibility finding, or other bits than samebits.lock holds.

inputs:
  targets:
    description: >-
      Scenarios, folders of them, Python scripts and notebooks, separated by spaces or line ends.
      The default is the targets of [tool.samebits] in pyproject.toml.
    default: ""
  options:
    description: Further options of `samebits gate`, separated likewise.
    default: ""
  shard:
    description: This job's share of the targets, as I/N.
    default: "1/1"
  reports:
    description: The folder that gets the report in every format, as samebits.json, samebits.sarif and so on.
    default: samebits-reports
  wheel:
    description: >-
      The path or URL of a samebits wheel. The default is the wheel that was released for this version of the action.
      If there is none, the action compiles samebits, which takes minutes.
    default: ""
  command:
    description: A samebits that is installed already, to use in place of a wheel.
    default: ""

outputs:
  status:
    description: The gate's exit status.
    value: ${{ steps.gate.outputs.status }}

runs:
  using: composite
  steps:
    - id: gate
      shell: bash
      # Inputs pass through the environment, so that none is ever read as shell code.
      env:
        TARGETS: ${{ inputs.targets }}
        OPTIONS: ${{ inputs.options }}
        SHARD: ${{ inputs.shard }}
        REPORTS: ${{ inputs.reports }}
        SAMEBITS: ${{ inputs.command }}
        SAMEBITS_WHEEL: ${{ inputs.wheel }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: |
        read -rd '' -a arguments <<<"$OPTIONS $TARGETS" || true
        # GitHub downloads an action without its .git, so only the context says where it came from.
        if [[ -n $ACTION_REPOSITORY ]]; then
          export SAMEBITS_ORIGIN=$GITHUB_SERVER_URL/$ACTION_REPOSITORY SAMEBITS_REVISION=$ACTION_REF
        fi
        status=0
        "$GITHUB_ACTION_PATH/scripts/gate-with-reports" "$REPORTS" --shard "$SHARD" "${arguments[@]}" || status=$?
        if [[ -f $REPORTS/samebits.md ]]; then cat "$REPORTS/samebits.md" >>"$GITHUB_STEP_SUMMARY"; fi
        echo "status=$status" >>"$GITHUB_OUTPUT"
        exit "$status"
