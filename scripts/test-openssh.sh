#!/bin/sh
# Tests with conda-forge's oldest ssh and newest sshd, and then with its newest ssh and oldest sshd.
#
#   test-openssh.sh       the tests of test/e2e that are named below
#   test-openssh.sh all   every test of every package that uses the sandbox or an outside program
set -eu
cd "$(dirname "$0")/.."

# Name a test here if its outcome can depend on the release of ssh, scp, sftp or sshd.
chosen='
	TestTheChosenOpenSSHIsOnTheWire TestSSHWarnsOfAnOldServerButNotOfTheGateway TestSetupInAFolderWhoseNameSSHWouldExpand
	TestSSHPassesExitCodesAndKeepsTheStreamsApart TestFilesMoveBothWays TestFailuresAreSeenWhenSSHDiscardsStderr
	TestTheSSHCommandHasSSHsGrammar TestSSHNoticesOnlyAPause
	TestSetupRoutesOurHostsAndNoOthers TestAnyReasonSurvivesSetup TestALoginWorksUnderTheUsualOptions
	TestDoctorNamesTheOptionThatStopsALogin TestDoctorOnAHealthyPath TestALoginGetsItsTurnBehindTheAgentsKeys
	TestPlainSSHLogsInAsTheMachinesUser TestAStatedUserWinsAndCostsNoLookup TestEachHostEntryReachesItsOwnMachine
	TestAChangedHostKeyIsRefusedUntilForgotten TestAHostCertificateStandsForItsKey TestKeyOptions
	TestSshdRefusesADeliveredKeyOnceItHasExpired TestALockOutIsNamed TestOurOwnLoginsEarnNoPenalty
	TestCopyATree TestExecJSONKeepsBytesAndSaysHowEachEnded
	TestGatewayIsLikeSSHDForOpenSSH TestGatewayCertificates TestGatewayMultiplexesAndForwards
	TestGatewayAuditsTheFilesOfSFTPAndSCP TestGatewayWritesAnSSHConfigForBothModes
'

fail() {
	echo "test-openssh: $*" >&2
	exit 1
}

# selection prints a pattern for the chosen tests. A name that has gone stale is an error.
selection() {
	for name in $chosen; do
		grep -q "^func $name(t " test/e2e/*_test.go || fail "there is no $name"
	done
	echo "^($(echo "$chosen" | xargs | tr ' ' '|'))\$"
}

packages_with_tools() {
	go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... |
		awk '/\[.*\/test\/(rig|sandbox|sandbox\/tools)[] ]/ { print $1 }'
}

# These are the release's settings, so that its compiled packages serve.
GOFLAGS="$(go env GOFLAGS) -trimpath"
export CGO_ENABLED=0 GOFLAGS

case $* in
'')
	pattern=$(selection)
	packages=./test/e2e
	;;
all)
	pattern=.
	packages=$(packages_with_tools)
	[ -n "$packages" ] || fail "found no package to test"
	;;
*) fail "usage: test-openssh.sh [all]" ;;
esac

releases='ssh-oldest sshd-oldest ssh-recent sshd-recent'
# shellcheck disable=SC2086 # The names are separate words.
scripts/install-tools.sh $releases
for tool in $releases; do
	[ -e ".tools/bin/$tool" ] || fail "$tool could not be had, so nothing was tested"
done

# pair CLIENT SERVER prints its output at its end, so that two can run together.
pair() (
	status=0
	# shellcheck disable=SC2086 # The packages are separate words.
	output=$(SSM_PROXY_TEST_SSH=$1 SSM_PROXY_TEST_SSHD=$2 \
		go test -vet=off -count=1 -p 1 -parallel 6 -timeout 30m -run "$pattern" $packages 2>&1) || status=1
	printf 'test-openssh: the %s ssh with the %s sshd\n%s\n' "$1" "$2" "$output"
	exit "$status"
)

status=0
pair oldest recent &
first=$!
# Some tests hold the programs to a time limit, and must run alone. None of them is among the chosen.
[ "$pattern" != . ] || wait "$first" || status=1
pair recent oldest || status=1
[ "$pattern" = . ] || wait "$first" || status=1
exit "$status"
