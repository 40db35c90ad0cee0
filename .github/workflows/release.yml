name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  tests:
    uses: ./.github/workflows/tests.yml

  # The sdists, every pack's wheels and the core's for Windows on Arm. None of them compiles anything.
  packs:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        platform: [linux_x86_64, linux_aarch64, win_amd64, win_arm64]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "nox[uv]"
      - run: nox -s build -- --platform ${{ matrix.platform }}
      - name: Check that the tag is the version
        run: test -f "dist/uort_core-${GITHUB_REF_NAME#v}.tar.gz"
      # Every platform's job builds these, and two copies would collide in the upload.
      - if: matrix.platform != 'win_amd64'
        run: rm dist/*.tar.gz dist/*-any.whl
      # The next job builds the core for the other platforms, with its C++ module.
      - if: matrix.platform != 'win_arm64'
        run: rm dist/uort_core-*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: packs-${{ matrix.platform }}
          path: dist
          compression-level: 0

  # The core's wheels with the C++ module.
  core:
    runs-on: ${{ matrix.runner }}
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "cibuildwheel~=3.2"
      - run: python -m cibuildwheel uort_core --output-dir dist
        env:
          CIBW_ARCHS: native
          CIBW_BUILD: cp311-* cp312-* cp313-* cp314-*
          CIBW_ENVIRONMENT_MACOS: MACOSX_DEPLOYMENT_TARGET=14.0  # As the carried runtime needs.
          CIBW_SKIP: "*-musllinux_*"
          CIBW_TEST_COMMAND: python -m uort run
      - uses: actions/upload-artifact@v4
        with:
          name: core-${{ matrix.runner }}
          path: dist

  upload:
    needs: [tests, packs, core]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write # twine exchanges this for an upload token.
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: python -m pip install "twine>=6.1"
      - run: twine check --strict dist/*
      - run: twine upload --non-interactive --skip-existing dist/*
