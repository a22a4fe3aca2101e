name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
          cache: npm
      - if: runner.os != 'Windows'
        uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - if: runner.os == 'Linux'
        name: Install dsh's sandbox, which needs user namespaces
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: npm ci
      - run: npm run lint
      - run: npm run typecheck
      - if: runner.os == 'Linux'
        run: HNX_TEST_DSH=0.2 npm test && npm run test:dsh-0.1.5 && npm run test:dsh-rc8
      - if: runner.os == 'macOS'
        run: npm test
      - if: runner.os == 'Windows'
        run: npm run test:windows
      - run: npm run leak-scan
