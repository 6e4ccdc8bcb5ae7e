#!/bin/sh
# Runs a test command, and ends by telling what its tests skipped for want of, even if some failed.
#
#   test.sh COMMAND...
#
# The tests write the log through test/sandbox/tools.
set -eu

TEST_SKIP_LOG=$(mktemp "${TMPDIR:-/tmp}/skips.XXXXXX")
export TEST_SKIP_LOG
trap 'rm -f "$TEST_SKIP_LOG"' EXIT
trap 'exit 1' HUP INT TERM

status=0
"$@" || status=$?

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
