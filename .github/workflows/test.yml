# These checks have been run only on Linux, with Python 3.11, and outside GitHub.
name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.13"]
        qt: [pyqt6]
        resolution: [highest]
        boundscheck: ["0"]
        include:
          - { os: ubuntu-latest, python: "3.11", qt: pyside6, resolution: lowest-direct, boundscheck: "0" }
          - { os: ubuntu-latest, python: "3.11", qt: pyside6, resolution: highest, boundscheck: "1" }
    runs-on: ${{ matrix.os }}
    env:
      NUMBA_BOUNDSCHECK: ${{ matrix.boundscheck }}
      QT_API: ${{ matrix.qt }}
      PYTEST_QT_API: ${{ matrix.qt }}
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: ${{ matrix.python }}
          activate-environment: true
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: uv pip install --resolution ${{ matrix.resolution }} --editable ".[test]" "napari[${{ matrix.qt }}]>=0.10"
      - run: ruff check . && ruff format --check . && mypy && lint-imports
        if: matrix.os == 'ubuntu-latest' && matrix.resolution == 'highest'
      - run: pytest
