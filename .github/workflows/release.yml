name: Release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read
jobs:
  build:
    # Its glibc is the oldest that the binaries will run with.
    runs-on: ubuntu-22.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # `cargo install --git` reports Cargo's version, so the tag must agree with it.
      - run: test "v$(cargo pkgid --package airlock | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - run: cargo xtask dist
      - run: test -e "target/dist/airlock-${GITHUB_REF_NAME#v}-x86_64-unknown-linux-gnu.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist
  # Apart from the build, so that no dependency's code runs with the right to publish.
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      # A published release may be immutable, so it stays a draft until it has every file.
      - run: |
          tag=$GITHUB_REF_NAME
          case $tag in *-*) early=true ;; *) early=false ;; esac
          gh release view "$tag" > /dev/null ||
            gh release create "$tag" --draft --verify-tag --prerelease="$early" --notes "See CHANGELOG.md."
          gh release upload "$tag" --clobber ./*
          gh release edit "$tag" --draft=false
