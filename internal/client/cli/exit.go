package cli

import (
	"fmt"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/reaper"
)

// EndSessions must be called before an exit. It waits for the sessions that an outage kept from being terminated.
func EndSessions(out report.Output) {
	left := reaper.Default.Wait()
	if len(left) == 0 {
		return
	}
	var ids []string
	for _, session := range left {
		ids = append(ids, session.ID)
	}
	out.Warn(&hint.Error{
		Problem: fmt.Sprintf("cannot end session %s: %s", strings.Join(ids, ", "), report.Explain(left[0].Err).Problem),
		Hint:    "Run `aws ssm terminate-session --session-id ID`, or leave that to the account's idle timeout.",
	})
}
