name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The labs take their packages from Debian, and make namespaces and mounts.
    container:
      image: node:20-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/setup-go@v5
        with:
          go-version-file: lab/go/cluster-api/go.mod
          cache-dependency-path: lab/go/*/go.sum
      - name: Prepare the runner
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          # Ubuntu keeps user namespaces from the unprivileged user that the real cluster runs as.
          echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - run: .ci/run
