# Calls the same scripts that a developer runs. A tag's release files are kept as an artifact.
name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    name: ${{ matrix.script }}
    strategy:
      fail-fast: false
      matrix:
        script: [test, release]
    runs-on: ubuntu-latest
    timeout-minutes: 40
    # Debian 12 has the Slurm and Open MPI 4 that the tests are written for.
    # Making hosts out of namespaces needs the privilege.
    container:
      image: golang:1.26-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: scripts/${{ matrix.script }}
      - if: matrix.script == 'release' && github.ref_type == 'tag'
        uses: actions/upload-artifact@v4
        with:
          name: rankshim-${{ github.ref_name }}
          path: dist/
