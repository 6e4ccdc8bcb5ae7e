# Not yet run on GitHub: only actionlint has checked this file.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The tests unpack Debian 12's packages, of which Ubuntu lacks Chromium and Packer. Some need IPv6 on loopback.
    container:
      image: buildpack-deps:bookworm
      options: --init --shm-size 1g --sysctl net.ipv6.conf.all.disable_ipv6=0
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # Some tests build an earlier commit.
          persist-credentials: false
      - name: Own the checkout, as git demands
        run: chown -R "$(id -u)" .
      - uses: actions/setup-go@v7
        with: {go-version: 1.26.x, check-latest: true}
      - uses: mamba-org/setup-micromamba@v3
        with: {init-shell: none, generate-run-shell: false}
      - run: make lint
      - run: make test
      - run: make test-openssh

  # A release waits for neither of these, until they have been seen to pass.
  macos:
    if: github.ref_type != 'tag'
    runs-on: macos-latest
    timeout-minutes: 45
    env:
      TMPDIR: /private/tmp # The usual one is behind a link, and too long for a socket's path.
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-go@v7
        with: {go-version: 1.26.x, check-latest: true}
      - run: make test-quick
      - run: make demo
        if: ${{ !cancelled() }}

  windows:
    if: github.ref_type != 'tag'
    runs-on: windows-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-go@v7
        with: {go-version: 1.26.x, check-latest: true}
      - run: make test-quick
