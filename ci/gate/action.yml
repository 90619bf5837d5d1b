name: actprof gate
description: Count each compiler pass's instructions on the base and the head, and fail if one grew

inputs:
  profile:
    description: Shell command that profiles the compiler, such as actprof run "$@" -- build/opt in.mlir
    required: true
  build:
    description: Shell command that builds the compiler, run in a checkout of each revision
  base:
    description: The revision to compare with
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  select:
    description: Selectors of the actions to count, one a line
    default: "*"
  max:
    description: Limits as for --max, one a line. With neither this nor limits, instructions=1%
  limits:
    description: Path of a limits file
  artifact:
    description: Name of the uploaded results
    default: actprof

runs:
  using: composite
  steps:
    - name: Install Valgrind and actprof, where they are missing
      shell: bash
      run: |
        command -v valgrind || { sudo apt-get update -qq && sudo apt-get install -y -qq valgrind; }
        command -v actprof || cargo install --locked --path "$GITHUB_ACTION_PATH/../../cli"
    - name: Profile base and head
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        GATE_PROFILE: ${{ inputs.profile }}
        GATE_BUILD: ${{ inputs.build }}
        GATE_BASE: ${{ inputs.base }}
        GATE_SELECT: ${{ inputs.select }}
        GATE_MAX: ${{ inputs.max }}
        GATE_LIMITS: ${{ inputs.limits }}
        GATE_OUTPUT: ${{ runner.temp }}/actprof-gate/${{ inputs.artifact }}
    - name: Upload the results and flamegraphs
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/actprof-gate/${{ inputs.artifact }}
