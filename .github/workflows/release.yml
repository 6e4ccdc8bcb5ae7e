# Not yet run on GitHub: only actionlint has checked this file.
# A tag such as v1.2.0 or v1.2.0-rc.1 makes a draft release, which a person then publishes.
name: Release

on:
  push:
    tags: ['v[0-9]+.[0-9]+.[0-9]+*']

permissions:
  contents: read

env:
  # git describe might name another tag of the same commit.
  VERSION: ${{ github.ref_name }}
  HOMEPAGE: ${{ github.server_url }}/${{ github.repository }}

jobs:
  test:
    uses: ./.github/workflows/test.yml

  vulncheck:
    uses: ./.github/workflows/vulncheck.yml

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-go@v7
        # Nothing that another run left goes into a release.
        with: {go-version: 1.26.x, check-latest: true, cache: false}
      - uses: mamba-org/setup-micromamba@v3
        with: {init-shell: none, generate-run-shell: false}
      - run: make release
      - uses: actions/upload-artifact@v7
        with: {name: dist, path: dist, if-no-files-found: error}

  # The only job that may write. It builds nothing, and uses only GitHub's own actions.
  draft:
    needs: [test, vulncheck, build]
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v8
        with: {name: dist, path: dist}
      - name: Attest the provenance
        uses: actions/attest@v4
        with: {subject-checksums: dist/checksums.txt}
      - run: make release-draft
        env:
          GH_TOKEN: ${{ github.token }}
