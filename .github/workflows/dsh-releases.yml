name: dsh releases

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: dsh@${{ matrix.dist-tag }}
    strategy:
      fail-fast: false
      matrix:
        dist-tag: [latest, next]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
          cache: npm
      - name: Install dsh's sandbox, which needs user namespaces
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: npm ci
      - name: Install dsh
        env:
          DIST_TAG: ${{ matrix.dist-tag }}
        # The prefix keeps dsh off PATH, where tests of a missing dsh must not find it.
        run: |
          npm install --global --prefix "$RUNNER_TEMP/dsh" "@deepseek-ai/dsh@$DIST_TAG"
          "$RUNNER_TEMP/dsh/bin/dsh" --version
          echo "HNX_TEST_DSH_BIN=$(realpath "$RUNNER_TEMP/dsh/bin/dsh")" >> "$GITHUB_ENV"
      - run: npx vitest run --project dsh
      - if: ${{ !cancelled() }}
        run: npm run leak-scan
