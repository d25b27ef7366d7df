# A stricter form of harness-workflow.yml, which measures every pin again in each pull request that
# could change its size. It expects:
#   - sizing/lean-open-problems.toml, written by `layersize init --template lean-open-problems`
#   - the variables LAYERSIZE_REPOSITORY (owner/name), SIZING_RUNNER (a runner with Docker, Rust and
#     a large disk), IMAGE_REPOSITORY (on ECR), AWS_ROLE and AWS_REGION
#   - that `python3 apn/task.py values` prints what `get_values_file_content` returns, for one pin
#
# The harness also makes a Compose file, which has no storage request, so pods that come from it are
# still evicted first. Before the gate can cover it, give each of its services the constant, as
# x-inspect_k8s_sandbox.resources.requests.ephemeral-storage. Then add the second rendering below.
name: Ephemeral storage

on:
  workflow_dispatch:
  pull_request:
    paths:
      - apn/__init__.py
      - apn/data/*/fc_commit
      - apn/lean/**
      - apn/task.py
      - sizing/**

permissions:
  contents: read

jobs:
  pins:
    runs-on: ubuntu-latest
    outputs:
      json: ${{ steps.list.outputs.json }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: echo "json=$(jq -Rnc '[inputs] | unique' apn/data/*/fc_commit)" >>"$GITHUB_OUTPUT"

  measure:
    needs: pins
    runs-on: ${{ vars.SIZING_RUNNER }}
    permissions:
      contents: read
      id-token: write
    strategy:
      fail-fast: false
      matrix:
        pin: ${{ fromJSON(needs.pins.outputs.json) }}
        kind: [agent, agent_corpus]
    env:
      LEAN_OPEN_PROBLEMS_IMAGE_NAME: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      # With the pull request's base, which is its merge commit's first parent.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.LAYERSIZE_REPOSITORY }}
          path: .layersize
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - uses: aws-actions/amazon-ecr-login@v2

      # Images are pushed only from main, so a pull request's new pin has none yet. A tag names
      # only a version and a pin, so after a change to apn/lean it would be an old image's.
      - name: Pull the images, or build those that are missing or out of date
        id: images
        env:
          PIN: ${{ matrix.pin }}
          KIND: ${{ matrix.kind }}
        run: |
          version=$(sed -n 's/^__version__ = "\(.*\)"/\1/p' apn/__init__.py)
          echo "version=$version" >>"$GITHUB_OUTPUT"
          for target in "$KIND" comparator; do
            image=$LEAN_OPEN_PROBLEMS_IMAGE_NAME:LeanOpenProblems_${target}_${version}_fc_${PIN:0:12}
            { [[ $GITHUB_EVENT_NAME == pull_request ]] && git diff --quiet HEAD^ -- apn/lean && docker pull "$image"; } ||
              docker build --target "$target" --build-arg "FC_COMMIT=$PIN" --tag "$image" apn/lean
          done

      - uses: ./.layersize
        with:
          workload: sizing/lean-open-problems.toml
          pin: ${{ matrix.pin }}
          set: |
            kind=${{ matrix.kind }}
            version=${{ steps.images.outputs.version }}
          summary: "false"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: sizing-${{ matrix.pin }}-${{ matrix.kind }}
          path: results/*.json

  gate:
    needs: [pins, measure]
    # A skipped job counts as passed, so this one must run when a leg fails.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    # The generator names its images from this, and they must be the measured ones.
    env:
      LEAN_OPEN_PROBLEMS_IMAGE_NAME: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@v4
      - name: Install what the generator imports
        run: pip install .
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.LAYERSIZE_REPOSITORY }}
          path: .layersize
      - uses: actions/download-artifact@v4
        with:
          pattern: sizing-*
          merge-multiple: true
          path: results
      - uses: ./.layersize
        with:
          against: apn/task.py
          render: |
            python3 {} values
          # python3 {} compose
          expect: |
            pin=${{ join(fromJSON(needs.pins.outputs.json), ',') }}
            kind=agent,agent_corpus
