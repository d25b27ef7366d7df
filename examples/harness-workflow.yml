# For epoch-research/LeanOpenProblems, as .github/workflows/sizing.yml. Once images are pushed, it
# measures them and opens a pull request with the results, the edit and the description. The gate
# reads only those committed results, so it needs no engine. harness-matrix.yml is a stricter form.
#
# It expects:
#   - sizing/lean-open-problems.toml, written by `layersize init --template lean-open-problems`
#   - the variables LAYERSIZE_REPOSITORY (owner/name), SIZING_RUNNER (a runner with Docker, Rust and
#     a large disk), IMAGE_REPOSITORY (on ECR), AWS_ROLE and AWS_REGION
#   - the name of the workflow that pushes the images, under `workflow_run`
#   - the secret SIZING_TOKEN, since a pull request that GITHUB_TOKEN opens starts no workflow
name: Ephemeral storage

on:
  workflow_run:
    workflows: [Push images]
    types: [completed]
    branches: [main]
  pull_request:
    paths: [apn/task.py, sizing/**]

permissions:
  contents: read

jobs:
  propose:
    if: github.event.workflow_run.conclusion == 'success'
    runs-on: ${{ vars.SIZING_RUNNER }}
    permissions:
      contents: read
      id-token: write
    env:
      LEAN_OPEN_PROBLEMS_IMAGE_NAME: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@v4
        with:
          token: ${{ secrets.SIZING_TOKEN }}
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.LAYERSIZE_REPOSITORY }}
          path: .layersize
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - uses: aws-actions/amazon-ecr-login@v2
      # With nothing to measure or to check, the action only puts layersize on the PATH.
      - uses: ./.layersize
        with:
          summary: "false"

      - name: Measure every pin, and write the requests
        run: |
          version=$(sed -n 's/^__version__ = "\(.*\)"/\1/p' apn/__init__.py)
          rm -rf sizing/results
          sort -u apn/data/*/fc_commit | while read -r pin; do
            layersize measure sizing/lean-open-problems.toml --pin "$pin" --set "version=$version" --out-dir sizing/results
          done
          layersize report sizing/results/*.json --against apn/task.py --format pull-request >"$RUNNER_TEMP/description.md"
          layersize apply sizing/results/*.json --to apn/task.py

      - name: Open the pull request
        env:
          GH_TOKEN: ${{ secrets.SIZING_TOKEN }}
        run: |
          git switch --create "sizing-$GITHUB_RUN_ID"
          git add sizing apn/task.py
          git -c user.name=layersize -c user.email=layersize@users.noreply.github.com commit --message "Size the sandboxes"
          git push --set-upstream origin HEAD
          gh pr create --title "Request ephemeral storage for the new images" --body-file "$RUNNER_TEMP/description.md"

  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.LAYERSIZE_REPOSITORY }}
          path: .layersize
      - uses: ./.layersize
        with:
          results: sizing/results
          against: apn/task.py
