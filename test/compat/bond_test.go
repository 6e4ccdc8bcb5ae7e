package compat

import (
	"strconv"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestABondJoinsTodaysProgramsAndTheReleases(t *testing.T) {
	t.Parallel()
	released, current := rig.BuildRelease(t, "9dc4497", "./cmd/ssm-proxy ./cmd/ssm-bondd"), rig.BinDir(t)
	for name, bins := range map[string][2]string{"old client": {released, current}, "old daemon": {current, released}} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, bins[0])
			m.InstallBondFrom(bins[1], m.Instance)
			sent := strings.Repeat("0123456789abcdef", 1<<16)
			echo := m.SSH("-o", "Compression=no", m.Login, "cat").With("SSM_PROXY_TRANSPORT=bond").Input(sent)
			if got := echo.OK(); got != sent {
				t.Errorf("%d of %d bytes came back", len(got), len(sent))
			}
			for _, call := range m.Calls(sandbox.StartSession) {
				rig.Same(t, call.Port, strconv.Itoa(rig.BondPort))
			}
		})
	}
}
