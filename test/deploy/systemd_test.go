package deploy

import (
	"os"
	"path"
	"strings"
	"testing"
)

const unitFile = "deploy/systemd/ssm-gatewayd.service"

func TestUnitVerifies(t *testing.T) {
	// verify wants the program to exist, and the target that every service requires.
	program, err := os.Executable()
	must(t, err)
	dir := t.TempDir()
	write(t, dir, "sysinit.target", "[Unit]\nDefaultDependencies=no\n")
	unit := write(t, dir, path.Base(unitFile), strings.ReplaceAll(read(t, unitFile), "/usr/bin/ssm-gatewayd", program))

	verify := tool(t, "systemd-analyze", "verify", unit)
	verify.Env = append(verify.Env, "SYSTEMD_UNIT_PATH="+dir)
	// A misspelt setting is only a warning.
	if out, err := verify.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("verify: %v\n%s", err, out)
	}

	// Exposure runs from 0 to 100; a service with no sandbox scores over 90.
	security := tool(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
	security.Env = verify.Env
	output(t, security)
}

func TestUnitSuitsTheExampleConfiguration(t *testing.T) {
	unit, config := read(t, unitFile), parse(t, read(t, "examples/gateway.yaml"))
	same(t, "state", "/var/lib/"+find(t, unit, `^StateDirectory=(.+)`), config.StateDir)
	same(t, "logs", "/var/log/"+find(t, unit, `^LogsDirectory=(.+)`), path.Dir(config.AuditLog))
	same(t, "user", find(t, unit, `^User=(.+)`), find(t, read(t, "deploy/systemd/ssm-gatewayd.sysusers"), `^u (\S+)`))
	drainFits(t, config, find(t, unit, `^TimeoutStopSec=(\d+)s$`))
}
