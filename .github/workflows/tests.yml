name: Tests

on: [push, pull_request]

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", torch: "2.11.0" }
          - { python: "3.13", torch: "2.13.0" }
    env:
      TORCH_VERSION: ${{ matrix.torch }}
      GATPOS_BENCH_DATA: /tmp/gatpos-bench-data
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ${{ env.GATPOS_BENCH_DATA }}
          key: data-${{ hashFiles('plugins/gatpos_plugins/datasets/**') }}
          restore-keys: data-
      - run: .ci/run

  quick-run:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      - run: gatpos-bench run --all --quick --out quick
      - run: gatpos-bench report --check --out quick
      - name: End a trial that passes its time limit
        run: |
          gatpos-bench run --models mlp --datasets toy-homophilous --splits 2 --jobs 1 --out slow \
            --set train.epochs=1000000 --set train.patience=1000000 --timeout 5s || [ $? -eq 1 ]
          grep -q '2 failed: timeout' slow/README.md
