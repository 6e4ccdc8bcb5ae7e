//go:build linux

// Package windows runs the Windows build under Wine, against the sandbox.
package windows

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestWindows(t *testing.T) {
	w := startWine(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *wine)
	}{
		{"KilledProxiesCleanUp", testKilledProxiesCleanUp},
		{"BytesArriveWhole", testBytesArriveWhole},
		{"AFailureIsExplained", testAFailureIsExplained},
		{"AWorkerLeavesTheConsoleWithSSH", testAWorkerLeavesTheConsoleWithSSH},
		{"CredentialsFromAScript", testCredentialsFromAScript},
		{"PinsHoldUnderBothBuilds", testPinsHoldUnderBothBuilds},
		{"SSHsOwnOptionsDecideOnAKeyThatCannotBePinned", testSSHsOwnOptionsDecideOnAKeyThatCannotBePinned},
		{"SetupKeepsFilesAcceptable", testSetupKeepsFilesAcceptable},
		{"SetupWithAnotherFile", testSetupWithAnotherFile},
		{"SSHCommandAndDoctor", testSSHCommandAndDoctor},
		{"Copy", testCopy},
		{"CopyRefusesNamesThatWindowsWouldChange", testCopyRefusesNamesThatWindowsWouldChange},
		{"AnInterruptedCopyCarriesOn", testAnInterruptedCopyCarriesOn},
		{"Forward", testForward},
		{"DetachedTunnels", testDetachedTunnels},
		{"PluginShellTakesCtrlZ", testPluginShellTakesCtrlZ},
		{"PluginFollowsAnUpgrade", testPluginFollowsAnUpgrade},
		{"PickerAndStatusTurnEscapesOn", testPickerAndStatusTurnEscapesOn},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, w) })
	}
}
