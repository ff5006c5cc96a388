name: samebits gate
description: Fails when training has a new reproducibility finding, or other bits than samebits.lock holds.

inputs:
  targets:
    description: Scenarios, folders of them and Python scripts, separated by spaces or line ends.
    required: true
  options:
    description: Further options of `samebits gate`, separated likewise.
    default: ""
  shard:
    description: This job's share of the targets, as I/N.
    default: "1/1"
  reports:
    description: The folder that gets samebits.json, samebits.sarif, samebits.xml, samebits.md and samebits.html.
    default: samebits-reports
  command:
    description: A samebits that is built already. Without it the action builds its own.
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
      run: |
        read -rd '' -a arguments <<<"$OPTIONS $TARGETS" || true
        status=0
        "$GITHUB_ACTION_PATH/scripts/gate-with-reports" "$REPORTS" --shard "$SHARD" "${arguments[@]}" || status=$?
        if [[ -f $REPORTS/samebits.md ]]; then cat "$REPORTS/samebits.md" >>"$GITHUB_STEP_SUMMARY"; fi
        echo "status=$status" >>"$GITHUB_OUTPUT"
        exit "$status"
