name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", torch: cpu }
          - { os: ubuntu-latest, python: "3.13", torch: cpu }
          - { os: macos-latest, python: "3.13", torch: "" }
    env:
      TORCH_BUILD: ${{ matrix.torch }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: .ci/run
      - run: make demo

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
          cache: pip
      - run: python -m venv .venv
      - run: .venv\Scripts\pip install --constraint constraints.txt --editable ".[dev]"
      - run: .venv\Scripts\emo-ssl run experiment=demo
      - run: .venv\Scripts\pytest --quiet --numprocesses auto
        env:
          OMP_NUM_THREADS: "1"

  braindecode:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # braindecode imports torchaudio, whose build on PyPI loads only beside PyPI's torch.
      - run: pip install torch==2.14.1 --editable '.[dev,braindecode]'
      - run: python -c "import braindecode"  # or the tests would skip
      - run: OMP_NUM_THREADS=1 pytest --quiet --numprocesses auto -k "braindecode or tsception or conformer"

  lowest-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Pin every dependency to its lower bound
        run: grep -oE '[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > lowest.txt
      - run: pip install "$(grep '^torch==' lowest.txt)" --index-url https://download.pytorch.org/whl/cpu
      - run: pip install --constraint lowest.txt --editable '.[dev]'
      - run: OMP_NUM_THREADS=1 pytest --quiet --numprocesses auto
