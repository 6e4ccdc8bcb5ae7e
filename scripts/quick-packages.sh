#!/bin/sh
# Prints the packages that `make test-quick` tests, for Go's GOOS.
set -eu
cd "$(dirname "$0")/.."

# Its tests compile only for Linux.
unfit=test/e2e
case $(go env GOOS) in
linux) exec echo ./... ;;
windows)
	# The first two need test/rig or Unix's shell. The rest is not released for Windows.
	unfit="$unfit|sshkeys|(cmd|scripts|test)/.*|internal/gateway(/.*)?"
	# Some tests of these fail under Wine. Most expect Unix's shell, paths or file modes.
	unfit="$unfit|internal/(aws/(awsconfig|datachannel)|client/(ansible|forwarding|transfer|tunnels)|login/keys)"
	;;
esac
packages=$(go list ./...)
echo "$packages" | grep -Evx "$(go list -m)/($unfit)"
