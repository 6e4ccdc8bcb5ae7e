package notify

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// textOf has no link but the console's, and begins with our own words, since a line's start has markup of its own.
func textOf(m Message) string {
	r := m.Request
	what := fmt.Sprintf("%s on %s, for %s", plain(r.Rule), plain(r.Where()), value.Duration(r.Seconds*int64(time.Second)))
	start := fmt.Sprintf("Request %s of %s for %s,", r.ID, plain(r.User), what)
	switch {
	case m.Event == audit.Request:
		how := "run: ssh GATEWAY approve " + r.ID
		if m.URL != "" {
			how = "open " + m.URL + " or " + how
		}
		const format = "Request %s: %s asks for %s. To approve it, %s. Their reason: %s"
		return fmt.Sprintf(format, r.ID, plain(r.User), what, how, plain(r.Reason))
	case r.State == approval.Pending:
		return fmt.Sprintf("%s has the approval of %s, and needs another.", start, plain(m.By))
	}
	return fmt.Sprintf("%s was %s by %s.", start, r.State, plain(m.By))
}

// markup matches what Slack or Teams could take for a style, a mention, an emoji or a link. Both link a bare domain.
var markup = regexp.MustCompile("[<>&*_~`\\[\\]\\\\#|@:]|\\.\\pL")

// plain puts a character that looks the same in the place of each, since the two have no escape in common.
func plain(text string) string {
	const toFullWidth, oneDotLeader = '！' - '!', "․"
	return markup.ReplaceAllStringFunc(safetext.Printable(text), func(found string) string {
		if rest, isDot := strings.CutPrefix(found, "."); isDot {
			return oneDotLeader + rest
		}
		return string(rune(found[0]) + toFullWidth)
	})
}
