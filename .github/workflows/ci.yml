name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          post-cleanup: none
      - name: Allow user namespaces, which forks need
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # As root, so that the tests can act as an unprivileged user too. That user can't read
      # the runner's home, where XDG_CONFIG_HOME points.
      - run: sudo --preserve-env env --unset XDG_CONFIG_HOME "PATH=$PATH" .ci/run
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results
          path: artifacts/
