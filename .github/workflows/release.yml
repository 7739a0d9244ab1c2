# A tag such as v0.1.0 builds an archive and a wheel for each platform, and drafts a release with them.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2022, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # On Linux this builds against glibc 2.17, so that the binary runs on old servers too.
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: stable
          target: ${{ matrix.target }}
          manylinux: "2014"
          args: --release --out wheels
      - name: Install the wheel and run the demo outside the checkout
        run: |
          pip install wheels/*.whl
          test "$(deconf --version)" = "deconf ${GITHUB_REF_NAME#v}"
          cd "$RUNNER_TEMP"
          deconf demo -o demo
      - name: Pack the wheel's binary with the licences
        env:
          NAME: deconf-${{ github.ref_name }}-${{ matrix.target }}
        run: |
          mkdir dist "$NAME"
          python -m zipfile --extract wheels/*.whl unpacked
          cp unpacked/*.data/scripts/deconf* README.md LICENSE-* "$NAME"
          chmod +x "$NAME"/deconf*
          if [[ $RUNNER_OS == Windows ]]; then
            python -m zipfile --create "dist/$NAME.zip" "$NAME"
          else
            tar -czf "dist/$NAME.tar.gz" "$NAME"
          fi
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum deconf-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag deconf-* SHA256SUMS
