package config

import (
	"strings"
	"testing"
)

func TestBudgetsAreReadWithTheirUnits(t *testing.T) {
	const start = "listen: 127.0.0.1:22\nstate_dir: /state\naudit_log: \"-\"\nlimits: "
	config, err := Parse([]byte(start + "{memory: 4Gi, spool_per_user: 64 MiB}"))
	if err != nil {
		t.Fatal(err)
	}
	want := Budget{Memory: 4 << 30, MemoryPerUser: 128 << 20, Spool: 2 << 30, SpoolPerUser: 64 << 20}
	if config.Limits.Budget != want {
		t.Errorf("got %+v", config.Limits.Budget)
	}
	for limits, message := range map[string]string{
		"{memory: 1024}":             "is not a size",
		"{spool: -1GiB}":             "is not a size",
		"{spool: 99999999999999GiB}": "is not a size",
		"{memory: 64MiB}":            "line 4: memory must be at least 128MiB",
	} {
		if _, err := Parse([]byte(start + limits)); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%s: got %v", limits, err)
		}
	}
}
