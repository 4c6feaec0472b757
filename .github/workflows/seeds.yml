name: Seeds

on: workflow_dispatch

permissions:
  contents: read

jobs:
  # Each run of this workflow takes 50,000 seeds that no earlier one took.
  sweep:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        part: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - env:
          PART: ${{ matrix.part }}
        run: |
          first=$((GITHUB_RUN_NUMBER * 50000 + PART * 5000 + 1))
          make simulate SEEDS="$first-$((first + 4999))" ARGS="--jobs=$(nproc)"
