#!/bin/sh
# Runs every package's tests, and shows their progress where gotestsum could be had.
#
#   test-packages.sh [FLAGS OF go test]
set -eu
cd "$(dirname "$0")/.."

# run FORMAT ARGUMENTS... is go test.
run() {
	format=$1
	shift
	if [ -e .tools/bin/gotestsum ]; then
		.tools/bin/gotestsum --format "$format" --hide-summary skipped -- "$@"
	else
		go test "$@"
	fi
}

# test/e2e runs by itself, since it fills every core, and a few of its tests hold the programs to a time limit.
others=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v '/test/e2e$')
status=0
# shellcheck disable=SC2086 # The packages are separate words.
run pkgname "$@" -p 4 -parallel 4 $others || status=$?
run dots-v1 "$@" -parallel 8 ./test/e2e || status=$?
exit "$status"
