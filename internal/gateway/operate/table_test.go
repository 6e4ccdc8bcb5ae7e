package operate

import (
	"strings"
	"testing"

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
