# Copy this to .github/workflows/ in a repository that holds your algorithm (here: evolution.py)
# and a clone of pact-envs as the submodule pact-envs/. Store the baseline once, with the same flags:
#   pact-envs bench evolution.py:train --suite smoke --env pact/MAPDN-Oberrhein-v0 \
#     --steps 100000 --seeds 5 --out baseline
name: benchmark

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

defaults:
  run:
    shell: bash # with pipefail, so that `| tee` keeps compare's exit status

jobs:
  benchmark:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "./pact-envs[mapdn]"
      - name: Train and score
        run: >-
          pact-envs bench evolution.py:train --suite smoke --env pact/MAPDN-Oberrhein-v0
          --steps 100000 --seeds 5 --jobs "$(nproc)" --timeout 600 --out runs
      - name: Compare with the baseline
        run: pact-envs compare baseline runs --margin 0.05 | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          pact-envs report runs >> "$GITHUB_STEP_SUMMARY"
          pact-envs report runs --format html > runs/report.html
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: runs
          path: runs
