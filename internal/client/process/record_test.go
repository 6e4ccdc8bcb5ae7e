//go:build linux || darwin

package process

import (
	"os"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

func TestARecordFallsBackToTheScratchFolder(t *testing.T) {
	const record Record[string] = "notes"
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	for _, state := range []string{t.TempDir(), os.DevNull} {
		t.Setenv("SSM_PROXY_STATE_DIR", state)
		err := record.Save("kept")
		if got, found := record.Load(); err != nil || !found || got != "kept" {
			t.Errorf("in %s: got %q, %v", state, got, err)
		}
		record.Remove()
		if got, found := record.Load(); found {
			t.Errorf("in %s: %q is still there", state, got)
		}
	}
}

func TestARecordOfAnEarlierProcessWithTheSameIDIsIgnored(t *testing.T) {
	const record Record[string] = "notes"
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	t.Setenv("SSM_PROXY_STATE_DIR", t.TempDir())
	started := startTime(CallerID())
	if started == "" || started == "0" || callerKey() != keyOf(CallerID(), started) {
		t.Fatalf("the key does not hold the start time %q", started)
	}
	if err := statedir.Save(record.dirs()[0], "notes-"+keyOf(CallerID(), "earlier"), "stale"); err != nil {
		t.Fatal(err)
	}
	if got, found := record.Load(); found {
		t.Errorf("got %q", got)
	}
}
