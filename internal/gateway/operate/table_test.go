package operate

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
)

func TestATagCannotControlTheOperatorsTerminal(t *testing.T) {
	summaries := []history.Summary{{User: "ann", Instances: []history.Instance{{ID: "i-1", Name: "db\u009b2J"}}}}
	for _, asJSON := range []bool{false, true} {
		var out strings.Builder
		err := printRows(&out, summaries, asJSON, historyColumns)
		if err != nil || !strings.Contains(out.String(), `db\u009b2J`) {
			t.Errorf("got %q, %v", out.String(), err)
		}
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	for isTerminal, want := range map[bool]string{true: "\r4.0 MB read, 2.0 MB/s\x1b[K\r\x1b[K", false: ""} {
		synctest.Test(t, func(t *testing.T) {
			var screen strings.Builder
			add, erase := shell{Output: Output{Err: &screen, ErrIsTerminal: isTerminal}}.progress()
			add(1e6)
			time.Sleep(2 * time.Second)
			add(3e6)
			if erase(); screen.String() != want {
				t.Errorf("got %q, want %q", screen.String(), want)
			}
		})
	}
}
