name: Leaderboard

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: leaderboard

env:
  GATPOS_BENCH_DATA: /tmp/gatpos-bench-data

jobs:
  # One job fetches the data, so that the hosts are spared and all shards have the same.
  data:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      # Each run saves what it has, so a dataset that one could not fetch is added by the next.
      - uses: actions/cache@v4
        with:
          path: ${{ env.GATPOS_BENCH_DATA }}
          key: data-${{ github.run_id }}
          restore-keys: data-
      - run: gatpos-bench data fetch --all || [ $? -eq 1 ]

  trials:
    needs: data
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6, 7, 8]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      - uses: actions/cache/restore@v4
        with:
          path: ${{ env.GATPOS_BENCH_DATA }}
          key: data-${{ github.run_id }}
      # A job may take six hours. What is left after five waits for the next run.
      - run: .ci/leaderboard leaderboards ${{ matrix.shard }}/${{ strategy.job-total }} 300
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: |
            leaderboards
            !leaderboards/private

  pull-request:
    needs: trials
    # One lost shard does not waste the others.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      # If a trial has two records with different scores, the merge keeps both, warns, and exits 1.
      - name: Merge
        run: |
          shards=("$RUNNER_TEMP"/shards/shard-*)
          # A single artifact is unpacked without a folder of its own.
          [ -d "${shards[0]}" ] || shards=("$RUNNER_TEMP/shards")
          gatpos-bench merge "${shards[@]}" --out leaderboards || [ $? -eq 1 ]
      - uses: peter-evans/create-pull-request@v7
        with:
          add-paths: leaderboards
          branch: leaderboard
          commit-message: Update the leaderboard
          title: Update the leaderboard
          body: New records of the missing and stale trials, and the pages that follow from them.
