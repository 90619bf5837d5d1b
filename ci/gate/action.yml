name: actprof gate
description: Count each compiler pass's instructions on the base and the head, and fail if one grew

inputs:
  profile:
    description: Shell command that profiles the compiler, such as actprof run "$@" -- build/opt in.mlir
    required: true
  build:
    description: Shell command that builds the compiler, run in a checkout of each revision
  base:
    description: The revision to compare with. By default the one that the change is merged into or pushed onto
  inputs:
    description: Paths that both sides take from the head, one a line, beside the input files that the gate finds
  added:
    description: Input files that only the head compiles, on purpose, one glob a line
  removed:
    description: Input files that only the base compiles, on purpose, one glob a line
  select:
    description: Selectors of the actions to count, one a line. By default *, phase:outer and process:*
  max:
    description: Limits as for --max, one a line. With neither this nor limits, instructions=1%
  limits:
    description: Path of a limits file
  runs:
    description: How many memory layouts to measure each side in
    default: "5"
  find:
    description: Whether to bisect to the first commit that is over a limit. It needs fetch-depth 0
    default: "false"
  comment:
    description: Whether to keep one comment on the pull request up to date, where the token may write
    default: "true"
  token:
    description: The token for that comment
    default: ${{ github.token }}
  store:
    description: A folder of your own for the results of commits. By default they are kept in the Actions cache
  releases:
    description: The address of actprof's releases. By default, those of the action's repository
  artifact:
    description: Name of the uploaded results, and of the cached store
    default: actprof

runs:
  using: composite
  steps:
    - id: actprof
      shell: bash
      run: |
        command -v actprof >/dev/null && exit
        cd "$GITHUB_ACTION_PATH/../.."
        # The sources tell two commits of one version apart.
        digest=$(find . -name target -prune -o -type f \( -name '*.rs' -o -name Cargo.lock \) -print0 | sort -z | xargs -0 cat | sha256sum)
        echo "key=actprof-program-${digest:0:16}" >>"$GITHUB_OUTPUT"
    - if: steps.actprof.outputs.key
      id: cached
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.actprof.outputs.key }}
        path: ${{ runner.temp }}/actprof
    - name: Install actprof
      if: steps.actprof.outputs.key
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/install" "$RUNNER_TEMP/actprof" "${RELEASES:-${REPOSITORY:+$GITHUB_SERVER_URL/$REPOSITORY/releases/download}}"
        echo "$RUNNER_TEMP/actprof/bin" >>"$GITHUB_PATH"
      env:
        RELEASES: ${{ inputs.releases }}
        REPOSITORY: ${{ github.action_repository }}
    - if: steps.actprof.outputs.key && steps.cached.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.actprof.outputs.key }}
        path: ${{ runner.temp }}/actprof
    - if: ${{ !inputs.store }}
      uses: actions/cache/restore@v4
      with:
        key: actprof-store-${{ inputs.artifact }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: actprof-store-${{ inputs.artifact }}-
        path: ${{ runner.temp }}/actprof-store/${{ inputs.artifact }}
    - name: Profile base and head
      shell: bash
      run: |
        export GATE_STORE=${GATE_STORE:-$RUNNER_TEMP/actprof-store/$ARTIFACT}
        GATE_OUTPUT=$RUNNER_TEMP/actprof-gate/$ARTIFACT "$GITHUB_ACTION_PATH/run"
      env:
        GATE_PROFILE: ${{ inputs.profile }}
        GATE_BUILD: ${{ inputs.build }}
        GATE_BASE: ${{ inputs.base }}
        GATE_INPUTS: ${{ inputs.inputs }}
        GATE_ADDED: ${{ inputs.added }}
        GATE_REMOVED: ${{ inputs.removed }}
        GATE_SELECT: ${{ inputs.select }}
        GATE_MAX: ${{ inputs.max }}
        GATE_LIMITS: ${{ inputs.limits }}
        GATE_RUNS: ${{ inputs.runs }}
        GATE_FIND: ${{ inputs.find }}
        GATE_COMMENT: ${{ inputs.comment }}
        GATE_STORE: ${{ inputs.store }}
        GATE_TOKEN: ${{ inputs.token }}
        ARTIFACT: ${{ inputs.artifact }}
    - if: ${{ !cancelled() && !inputs.store }}
      uses: actions/cache/save@v4
      with:
        key: actprof-store-${{ inputs.artifact }}-${{ github.run_id }}-${{ github.run_attempt }}
        path: ${{ runner.temp }}/actprof-store/${{ inputs.artifact }}
    - name: Upload the results and flamegraphs
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/actprof-gate/${{ inputs.artifact }}
