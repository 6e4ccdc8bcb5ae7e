#!/bin/sh
# Runs every package's tests, and ends by telling what its tests skipped for want of, even if some failed.
#
#   test.sh [FLAGS OF go test]
#
# The tests write the log through test/sandbox/tools.
set -eu

TEST_SKIP_LOG=$(mktemp "${TMPDIR:-/tmp}/skips.XXXXXX")
export TEST_SKIP_LOG
trap 'rm -f "$TEST_SKIP_LOG"' EXIT
trap 'exit 1' HUP INT TERM

# run FORMAT ARGUMENTS... is go test, with its progress shown where gotestsum could be had.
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

case " $* " in
*" -race "*) ;;
*) printf '\nThe race detector was off. It needs a C compiler, such as gcc, and CGO_ENABLED=1.\n' ;;
esac
if [ -s "$TEST_SKIP_LOG" ]; then
	printf '\nSome tests were skipped, for want of these:\n'
	LC_ALL=C sort "$TEST_SKIP_LOG" | uniq -c | while read -r count kind what; do
		if [ "$kind" = tool ]; then
			what=$("$(dirname "$0")/install-tools.sh" --how "$what")
		fi
		echo "  $what ($count skipped)"
	done
fi
exit "$status"
