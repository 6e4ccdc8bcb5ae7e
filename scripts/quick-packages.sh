#!/bin/sh
# Prints the packages whose tests compile for Go's GOOS, for `make test-quick`.
set -eu
cd "$(dirname "$0")/.."

# The tests of test/e2e and sshkeys need Linux, and test/rig needs Unix's sessions and signals.
case $(go env GOOS) in
linux) exec echo ./... ;;
windows) unfit='^[^ ]*/(test/e2e|sshkeys) |/test/rig[] ]' ;;
*) unfit='^[^ ]*/(test/e2e|sshkeys) ' ;;
esac
packages=$(go list -f '{{.ImportPath}} {{.Deps}} {{.TestImports}} {{.XTestImports}}' ./...)
echo "$packages" | grep -Ev "$unfit" | cut -d ' ' -f 1
