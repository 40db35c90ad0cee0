name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  ORT_DISABLE_TELEMETRY: "1"

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: Linux
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0  # The compatibility tests build the released commit.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Make room for NVIDIA's wheels
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: sudo env "PATH=$PATH" .ci/run

  others:
    name: ${{ matrix.name }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        name: [Windows, macOS]
        python: ["3.11", "3.14"]
        include:
          - name: Windows
            runner: windows-2025
            install: uort-pack-dml uort-pack-openvino
            tests: tests/cache tests/dropin tests/sessions tests/worker
          - name: macOS
            runner: macos-15
            install: uort-all
            tests: tests/cache tests/worker
    env:
      INSTALL: ${{ matrix.install }}
      TESTS: ${{ matrix.tests }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install "nox[uv]"
      - name: Install from a wheelhouse and run a model
        run: |
          read -ra names <<< "$INSTALL"
          nox -s wheelhouse -- wheelhouse "${names[@]}"
          python -m pip install --no-index --find-links wheelhouse "${names[@]}"
          uort doctor
          uort run
      - name: Test
        run: |
          read -ra folders <<< "$TESTS"
          nox -s tests -- "${folders[@]}"
