# Not yet run on GitHub: only actionlint has checked this file.
name: Vulnerabilities

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: 23 5 * * 1 # The database changes while the code does not.
  workflow_call:

permissions:
  contents: read

jobs:
  govulncheck:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-go@v7
        with: {go-version: 1.26.x, check-latest: true}
      - run: make vulncheck
