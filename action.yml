name: layersize
description: Measure ephemeral storage, write a job summary, and fail if the requests are too small.

inputs:
  package:
    description: A wheel or an archive that `packaging/build` wrote. Leave it out to build layersize with cargo.
  workload:
    description: A workload file to measure. Leave it out to only report on `results`.
  pin:
    description: The pin to measure at.
  set:
    description: The workload's variables, one NAME=VALUE on each line.
  "on":
    description: Where to measure, `docker` or `kubernetes`. A cluster is found as kubectl finds it.
    default: docker
  flags:
    description: More flags for `measure`, one on each line, such as `--namespace=sizing`.
  results:
    description: The directory of result files. Measuring adds to it.
    default: results
  against:
    description: The directory, manifests, Helm values file, Compose file or Python generator to gate. Leave it out for no gate.
  render:
    description: The commands that render that file, one on each line. A chart or a kustomization near the file needs none.
  expect:
    description: What must have a result, one NAME=A,B on each line.
  accept:
    description: The doubts to accept, one CODE or CODE=SERVICE on each line.
  strict:
    description: Whether the gate ignores what a workload accepts.
    default: "false"
  gate-flags:
    description: More flags for `report` and `check`, one on each line, such as `--chart=chart` or `--except=db`.
  summary:
    description: Whether to write the report into the job summary.
    default: "true"

runs:
  using: composite
  steps:
    - name: Unpack the package, if there is one
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: |
        [[ -n $PACKAGE ]] || exit 0
        unpacked=$(mktemp -d "$RUNNER_TEMP/layersize-package.XXXXXX")
        case $PACKAGE in
        *.whl) python3 -m zipfile --extract "$PACKAGE" "$unpacked" ;;
        *.tar.gz) tar -xzf "$PACKAGE" -C "$unpacked" ;;
        *) echo "::error::package must be a .whl or a .tar.gz file" && exit 2 ;;
        esac
        executable=$(find "$unpacked" -type f -name layersize)
        chmod +x "$executable"
        dirname "$executable" >>"$GITHUB_PATH"

    - name: Name this build, unless layersize is on the PATH
      id: build
      shell: bash
      run: |
        command -v layersize && exit
        cd "$GITHUB_ACTION_PATH" || exit
        # The executable also depends on the runner's C library.
        inputs() { find Cargo.* build.rs src crates workloads -type f | sort | xargs cat; uname -sm; ldd --version 2>&1 || true; }
        echo "key=layersize-$(inputs | git hash-object --stdin)" >>"$GITHUB_OUTPUT"

    - if: steps.build.outputs.key
      id: restore
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/layersize
        key: ${{ steps.build.outputs.key }}

    - name: Build it, unless it was cached
      shell: bash
      run: |
        command -v layersize && exit
        [[ -x $RUNNER_TEMP/layersize/bin/layersize ]] ||
          cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/layersize"
        echo "$RUNNER_TEMP/layersize/bin" >>"$GITHUB_PATH"

    # The build is saved before the gate runs. `actions/cache` would save it only if the job passed.
    - if: steps.build.outputs.key && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/layersize
        key: ${{ steps.build.outputs.key }}

    - name: Measure, report and check
      shell: bash
      env:
        WORKLOAD: ${{ inputs.workload }}
        PIN: ${{ inputs.pin }}
        SET: ${{ inputs.set }}
        PLACE: ${{ inputs.on }}
        EXTRA: ${{ inputs.flags }}
        RESULTS: ${{ inputs.results }}
        AGAINST: ${{ inputs.against }}
        RENDER: ${{ inputs.render }}
        EXPECT: ${{ inputs.expect }}
        ACCEPT: ${{ inputs.accept }}
        STRICT: ${{ inputs.strict }}
        GATE_EXTRA: ${{ inputs.gate-flags }}
        SUMMARY: ${{ inputs.summary }}
      run: |
        # Adds PREFIX and LINE to `flags`, as one word, for each line of a value that is not empty.
        each_line() {
          while IFS= read -r line; do
            [[ -z $line ]] || flags+=("$1$line")
          done <<<"$2"
        }
        [[ $STRICT == true || $STRICT == false ]] || { echo "::error::strict must be true or false" && exit 2; }
        # A failure still gets its summary.
        status=0
        if [[ -n $WORKLOAD ]]; then
          flags=()
          each_line --set= "$SET"
          each_line "" "$EXTRA"
          layersize measure "${flags[@]}" "--on=$PLACE" ${PIN:+"--pin=$PIN"} "--out-dir=$RESULTS" -- "$WORKLOAD" ||
            status=$?
        fi
        flags=(${AGAINST:+"--against=$AGAINST"})
        each_line --render= "$RENDER"
        each_line --accept= "$ACCEPT"
        each_line "" "$GATE_EXTRA"
        [[ $STRICT == false ]] || flags+=(--strict)
        if [[ $SUMMARY == true ]]; then
          layersize report --format=markdown "${flags[@]}" -- "$RESULTS"/*.json >>"$GITHUB_STEP_SUMMARY" || status=$?
        fi
        if [[ -n $AGAINST ]]; then
          each_line --expect= "$EXPECT"
          layersize check "${flags[@]}" -- "$RESULTS"/*.json || status=$((status ? status : $?))
        fi
        exit "$status"
