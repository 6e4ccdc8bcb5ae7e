#!/bin/sh
# Tests with conda-forge's oldest ssh and newest sshd, and then with its newest ssh and oldest sshd.
#
#   test-openssh.sh       the tests of test/e2e, less those named below
#   test-openssh.sh all   every test of every package that uses the sandbox or an outside program
#
# A new test runs here unless it is named below. Name it only if it runs no program of OpenSSH,
# or if it is long and what it tests is our own code.
set -eu
cd "$(dirname "$0")/.."

# These files, test/e2e/NAME_test.go, are about AWS, Session Manager or the gateway's own state.
files_left_out='
	account account_choice accounts ahead completion containers credentials endpoint errors identity listing
	network signin signin_offer
	connect forward forward_command forward_ends framesize plugin plugin_ends shell spool
	gateway_limits gateway_operation gateway_operators gateway_store
	manual_flags packer
'

# These are in files that do run.
tests_left_out='
	TestTheCLIOpensAShell TestTheCLIForwards TestTheCLIRunsCommands
	TestAnOutageIsNotTakenForTheEndOfAReply TestSSHOutlastsAFailingAPI TestADownloadOutlivesEverySession
	TestABondOnANodeKeepsToOneSession
	TestCopyAddsSessionsWithinItsLimits TestCopyReplacesABadSession TestCopyPacesItsLoginsByTheirCost
	TestCopyUsesOneSessionOnANodeUnlessTold TestAnInterruptedFolderCarriesOnInTheSamePlace
	TestAnInterruptedCopyPassesOverFinishedFiles TestASourceThatChangesInMidCopyIsAnError
	TestCopyShowsProgressOnATerminal
	TestFiftyLoginsAtOnceFromNothing TestOverlappingLoginsAcrossKeyRotations TestALoginHeldUpByAHostKeyPrompt
	TestSetupsAtOnceKeepEveryBlock TestSetupKeepsAConfigIntact TestEveryToolLogsInUnderEveryShell
	TestAnsibleWithTwentyForksUnderThrottling TestMergedInventoriesKeepNamesakesApart TestAnInventoryOfAllAccounts
	TestAProjectRunsAsUnderAStaticInventory TestGatewayWritesAnInventory TestGatewayOutlastsStalledHandshakes
	TestGatewaySignsKeysInAtARealProvider TestGatewayLimitsChannelsAndRates
'

fail() {
	echo "test-openssh: $*" >&2
	exit 1
}

tests_in() { sed -n 's/^func \(Test[A-Za-z0-9_]*\)(t .*/\1/p' "$@"; }

# selection prints a pattern for the tests that are not left out. A name that has gone stale is an error.
selection() {
	left_out=$tests_left_out
	for name in $files_left_out; do
		[ -f "test/e2e/${name}_test.go" ] || fail "there is no test/e2e/${name}_test.go to leave out"
		left_out="$left_out $(tests_in "test/e2e/${name}_test.go")"
	done
	tests=$(tests_in test/e2e/*_test.go)
	for name in $left_out; do
		echo "$tests" | grep -qx "$name" || fail "there is no $name to leave out"
		tests=$(echo "$tests" | sed "/^$name\$/d")
	done
	echo "$tests" | grep -qx TestTheChosenOpenSSHIsOnTheWire || fail "the selection lacks the check of the versions"
	echo "^($(echo "$tests" | paste -s -d '|' -))\$"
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

# The pairings take turns, since each keeps two cores busy and some tests hold the programs to a time limit.
status=0
for pairing in oldest:recent recent:oldest; do
	client=${pairing%:*}
	server=${pairing#*:}
	echo "test-openssh: the $client ssh with the $server sshd"
	# shellcheck disable=SC2086 # The packages are separate words.
	SSM_PROXY_TEST_SSH=$client SSM_PROXY_TEST_SSHD=$server \
		go test -vet=off -count=1 -p 1 -parallel 8 -timeout 15m -run "$pattern" $packages || status=1
done
exit "$status"
