#!/bin/sh
# Runs every package's tests, and shows their progress where gotestsum could be had.
#
#   test-packages.sh [-race]
set -eu
cd "$(dirname "$0")/.."
race=${1:-}
nice=

# run FORMAT ARGUMENTS... is go test. Vetting is left to lint. The linker is a quarter faster if it collects less
# garbage, and the race detector would wait a second at the end of each package.
run() {
	format=$1
	shift
	set -- -vet=off -count=1 -timeout 15m -exec "'$PWD/scripts/run-test.sh'" "$@"
	if [ -e .tools/bin/gotestsum ]; then
		GOGC=400 $nice .tools/bin/gotestsum --format "$format" --hide-summary skipped -- "$@"
	else
		GOGC=400 $nice go test "$@"
	fi
}

# released is run with the settings of a release, whose compiled packages then serve.
released() (
	GOFLAGS="$(go env GOFLAGS) -trimpath"
	export CGO_ENABLED=0 GOFLAGS
	run "$@"
)

# These spend their time in other programs, or in the commands' sequential logic. The slowest come first.
programs='./test/windows ./cmd/ssm-proxy ./test/console ./test/dist ./sshkeys ./test/deploy ./test/compat ./test/demo
	./test/moto ./internal/aws/awsconfig ./test/library ./test/docs ./test/bench'
# These repeat, at length, paths that shorter tests race. That takes ten times as long under the detector.
bulk='AnUploadBacksOffFromAServiceThatPolicesItsRate|ARawUploadLeavesNoBacklogToBeDoubled|AThousandCleanEnds'
bulk="^Test($bulk|WritingEverythingBeforeReadingDoesNotDeadlock|BesideScp|BinaryOutputGrowsLittle)\$"
with_bulk='./internal/client/transfer ./internal/aws/datachannel ./internal/client/stdio ./internal/transport/forward
	./internal/gateway/recording'
# shellcheck disable=SC2086 # The packages are separate words.
libraries=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... |
	grep -vxF "$(go list $programs ./test/e2e)")

status=0
# shellcheck disable=SC2086
if [ -n "$race" ]; then
	run pkgname -race -p 4 -parallel 4 -skip "$bulk" $libraries || status=$?
else
	released pkgname -p 4 -parallel 4 $libraries || status=$?
fi
# shellcheck disable=SC2086
released pkgname -p 4 -parallel 4 $programs || status=$?
# test/e2e fills every core, but starts with a few tests that hold the programs to a time limit, and mostly wait.
# The long repetitions run beside those, on the time that they leave.
if [ -n "$race" ]; then
	# shellcheck disable=SC2086
	(
		output=$(nice='nice -n 19' released pkgname -parallel 4 -run "$bulk" $with_bulk 2>&1) || status=$?
		printf '\n%s\n' "$output"
		exit "$status"
	) &
	beside=$!
fi
# The race detector watches the programs there, and not the sandbox, whose own tests have it.
export SSM_PROXY_TEST_RACE="$race"
released dots-v1 -parallel 8 ./test/e2e || status=$?
[ -z "$race" ] || wait "$beside" || status=$?
exit "$status"
