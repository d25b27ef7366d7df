# For each tag, this builds the archives and wheels and drafts a release that holds them.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  agents:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: packaging/build-agents agents
      - uses: actions/upload-artifact@v4
        with: { name: agents, path: agents }

  packages:
    needs: agents
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { name: agents, path: agents }
      - run: rustup default 1.95
      - run: LAYERSIZE_AGENTS=$PWD/agents packaging/build dist
      - name: See that the wheel runs, and is of the tag's version
        run: |
          python3 -m venv trial
          trial/bin/pip install dist/*.whl
          [[ $(trial/bin/kubectl-layersize --version) == "layersize ${GITHUB_REF_NAME#v}" ]]
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: dist

  draft:
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { pattern: dist-*, path: dist, merge-multiple: true }
      - run: packaging/krew-manifest dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" >dist/layersize.yaml
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
