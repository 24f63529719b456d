name: Linux
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    # The suite needs root, user namespaces and Debian's packages.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      # The tests of reftables need a later git than Debian 12 has.
      - uses: actions/checkout@v4
        with:
          repository: git/git
          ref: v2.47.3
          path: target/git
      - run: make -C target/git -j4 prefix=/usr/local NO_GETTEXT=1 NO_TCLTK=1 install
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: .ci/run
  # A stock runner denies user namespaces.
  landlock:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: cargo xtask dogfood --backend landlock --repeat 5
