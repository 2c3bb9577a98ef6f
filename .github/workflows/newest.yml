# The tests run on pinned releases. This finds a new one that breaks what users install.
name: Newest releases

on:
  schedule:
    - cron: "23 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # A display, Qt's libraries, and OpenGL where the runner has no graphics card.
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: python -m pip install build twine uv
      - run: python scripts/check_release.py wheel
