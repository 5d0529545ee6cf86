# Needs the repository variable REGISTRY, the host that takes the image and the chart. For a registry other than
# GitHub's own, also set the variable REGISTRY_USER and the secret REGISTRY_TOKEN.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  executable:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm ci --ignore-scripts
      - run: scripts/release/executable.sh release
      - uses: actions/upload-artifact@v4
        with:
          name: executable-${{ matrix.runner }}
          path: release

  image:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          docker build --tag kube-interlock .
          docker run --rm kube-interlock --version
          docker save --output "$RUNNER_ARCH.tar" kube-interlock
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.runner }}
          path: ${{ runner.arch }}.tar

  publish:
    needs: [executable, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      DESTINATION: ${{ vars.REGISTRY }}/${{ github.repository_owner }}
    steps:
      - run: ': "${REGISTRY:?Set this variable of the repository.}"'
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          pattern: executable-*
          path: release
          merge-multiple: true
      - uses: actions/download-artifact@v4
        with:
          pattern: image-*
          path: ${{ runner.temp }}/images
          merge-multiple: true
      - name: Assemble the assets
        run: |
          npm ci --ignore-scripts
          npm pack --pack-destination release
          scripts/release/assemble.sh release "$GITHUB_REF_NAME" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$DESTINATION"
      - name: Push the image and the chart
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          buildah login --username "$REGISTRY_USER" --password-stdin "$REGISTRY" <<<"$REGISTRY_TOKEN"
          helm registry login --username "$REGISTRY_USER" --password-stdin "$REGISTRY" <<<"$REGISTRY_TOKEN"
          scripts/release/push.sh release "$GITHUB_REF_NAME" "$DESTINATION" "$RUNNER_TEMP"/images/*.tar
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes release/*
