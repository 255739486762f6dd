name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Each night starts from the history that the one before left.
concurrency: nightly-${{ github.ref }}

env:
  # Optional: an index with CPU builds of torch, which are far smaller.
  PIP_EXTRA_INDEX_URL: ${{ vars.PIP_EXTRA_INDEX_URL }}
  RUNPARITY_CACHE_DIR: ${{ github.workspace }}/runs/cache

jobs:
  run:
    name: ${{ matrix.runtime.name }}, ${{ matrix.channel }}, shard ${{ matrix.shard }}
    runs-on: ${{ matrix.runtime.os }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        channel: [pinned, newest]
        shard: [1, 2]
        runtime:
          - name: executorch
            os: ubuntu-latest
            extras: executorch,models
            runners: --runner executorch-portable --runner executorch-xnnpack
          - name: iree
            os: ubuntu-latest
            extras: iree,models
            runners: --runner iree-cpu
          - name: tvm
            os: ubuntu-latest
            extras: tvm,models
            runners: --runner tvm-llvm
          - name: optimised
            os: ubuntu-latest
            extras: iree,tvm,models
            runners: --runner iree-cpu-o3 --runner tvm-llvm-fused
            suites: rewrites models
          - name: coreml-sim
            os: ubuntu-latest
            extras: coreml,models
            runners: --runner coreml-sim
          - name: more
            os: ubuntu-latest
            extras: onnxruntime,openvino,coreai
            runners: --runner onnxruntime-cpu --runner openvino-cpu --runner coreai-cpu
            suites: smoke ops rewrites
          - name: traced
            os: ubuntu-latest
            extras: onnxruntime,coreml
            runners: --runner onnxruntime-torchscript --runner coreml-sim-traced
            suites: smoke ops rewrites
          - name: inductor
            os: ubuntu-latest
            extras: models
            runners: --runner torch-compile --runner torch-inductor
            suites: smoke ops rewrites
          # The image has Chrome and npm.
          - name: browser
            os: ubuntu-latest
            extras: onnxruntime
            runners: --runner onnxruntime-web-wasm --runner onnxruntime-web-webgpu
            suites: smoke ops rewrites
          - name: managed
            os: ubuntu-latest
            extras: executorch
            runners: --runner litert-cpu --runner executorch-tosa
            suites: smoke ops rewrites
          # These Macs are virtual, and have no Neural Engine. A job each, since they cannot fork.
          - name: coreml-cpu
            os: macos-latest
            extras: coreml
            runners: --runner coreml-cpu
            suites: smoke ops
          - name: coreml-gpu
            os: macos-latest
            extras: coreml
            runners: --runner coreml-gpu
            suites: smoke ops
    env:
      NIGHTLY_EXTRAS: ${{ matrix.runtime.extras }}
      NIGHTLY_PART: ${{ matrix.runtime.name }}-${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Restore compiled artifacts
        uses: actions/cache@v5
        with:
          # Without the installed releases, which are large and quick to fetch.
          path: |
            ${{ env.RUNPARITY_CACHE_DIR }}/*
            !${{ env.RUNPARITY_CACHE_DIR }}/releases-*
          key: artifacts-${{ matrix.channel }}-${{ env.NIGHTLY_PART }}-${{ github.run_id }}
          restore-keys: artifacts-${{ matrix.channel }}-${{ env.NIGHTLY_PART }}-
      - run: python -m pip install tox
      # The budget leaves half an hour of the job's limit for installing and uploading.
      - env:
          CHANNEL: ${{ matrix.channel }}
          SUITES: ${{ matrix.runtime.suites || 'smoke ops rewrites quantised models sweeps' }}
          RUNNERS: ${{ matrix.runtime.runners }}
          SHARD: ${{ matrix.shard }}
        run: |
          read -ra words <<<"$SUITES $RUNNERS"
          tox -e "nightly-$CHANNEL" -- "${words[@]}" --shard "$SHARD/2" --time-budget 5400 -n 2
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: part-${{ matrix.channel }}-${{ env.NIGHTLY_PART }}
          path: runs/nightly/parts
          overwrite: true
          retention-days: 14

  # Fails when it finds a defect that no catalogue has. The matrix is published all the same.
  fuzz:
    name: fuzz, ${{ matrix.runner }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: executorch-xnnpack, extras: executorch}
          - {runner: iree-cpu-o3, extras: iree}
          - {runner: tvm-llvm-fused, extras: tvm}
          - {runner: coreml-sim, extras: coreml}
          - {runner: torch-compile, extras: models}
          - {runner: onnxruntime-cpu, extras: onnxruntime}
          - {runner: onnxruntime-web-webgpu, extras: onnxruntime}
    env:
      NIGHTLY_EXTRAS: ${{ matrix.extras }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install tox
      - env:
          HUNTED: ${{ matrix.runner }}
        run: >-
          tox -e fuzz -- --runner "$HUNTED" --seed "$GITHUB_RUN_NUMBER"
          --time-budget 1200 -n 2 --out runs/fuzz
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: fuzz-${{ matrix.runner }}
          path: runs/fuzz
          overwrite: true
          retention-days: 14

  # The project's own slow tests. The matrix is published whatever they find.
  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: scripts/fetch-device-tools
      - run: python -m pip install tox
      - run: tox -e slow

  # The ends of the supported ranges of torch and Python.
  torch:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {end: oldest, python: "3.12"}
          - {end: newest, python: "3.13"}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install tox
      - env:
          END: ${{ matrix.end }}
        run: tox -e "torch-$END"

  report:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      actions: read
      contents: read
    outputs:
      site: ${{ steps.site.outputs.artifact_id }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          pattern: part-*
          merge-multiple: true
          path: runs/nightly/parts
      - name: Fetch the earlier nights of this branch
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          last=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=history&per_page=100" --jq '
            [.artifacts[] | select(.expired | not) | .workflow_run
              | select(.head_branch == env.GITHUB_REF_NAME and .head_repository_id == .repository_id)
              | .id | select(tostring != env.GITHUB_RUN_ID)] | max // empty')
          if [ -n "$last" ]; then gh run download "$last" --name history --dir runs/nightly/history; fi
      - run: python -m pip install tox
      - name: Merge, compare with the last night, bisect, and write the site
        id: report
        env:
          # A night is 320 MB of results, and GitHub promises a runner only 14 GB of disk.
          NIGHTLY_KEEP: 14
          # Optional: runners that were taken out of the jobs above, with spaces between them.
          NIGHTLY_RETIRE: ${{ vars.NIGHTLY_RETIRE }}
        run: tox -e nightly-report
      # One step each, since GitHub limits the summary of a step.
      - name: Summarise the pinned releases
        if: ${{ !cancelled() && hashFiles('runs/nightly/site/pinned/latest/matrix.md') != '' }}
        run: (echo "# Pinned releases"; cat runs/nightly/site/pinned/latest/matrix.md) >> "$GITHUB_STEP_SUMMARY"
      - name: Summarise the newest releases
        if: ${{ !cancelled() && hashFiles('runs/nightly/site/newest/latest/matrix.md') != '' }}
        run: (echo "# Newest releases"; cat runs/nightly/site/newest/latest/matrix.md) >> "$GITHUB_STEP_SUMMARY"
      # Not after a failed fetch, which would cut the history short.
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.report.outcome != 'skipped' }}
        with:
          name: history
          path: |
            runs/nightly/history/*/*/results.json
            runs/nightly/history/*/*/bisect.txt
          overwrite: true
          retention-days: 14
      - uses: actions/upload-pages-artifact@v5
        id: site
        if: ${{ !cancelled() && hashFiles('runs/nightly/site/index.html') != '' }}
        with:
          path: runs/nightly/site

  publish:
    needs: report
    # A schedule runs on the default branch. A night with regressions is published too.
    if: >-
      ${{ !cancelled() && needs.report.outputs.site &&
      (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch) }}
    runs-on: ubuntu-latest
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deploy
