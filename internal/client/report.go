package client

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/state"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// ErrReported stands for a failure that the user has already been told of.
var ErrReported = errors.New("already reported")

// Failed says which action an error stopped, and in which region and profile.
func (c *Client) Failed(action string, err error) error {
	if err == nil || errors.Is(err, ErrReported) {
		return err
	}
	return fmt.Errorf("%s (region %s, profile %s): %w", action, c.Region(), c.Profile(), err)
}

// Report prints a failure as two lines, what happened and what to try.
func Report(err error) {
	if !errors.Is(err, ErrReported) {
		explained := proxy.Explain(err)
		tell(state.Default(), explained.Problem, explained.Hint)
	}
}

// Warn prints, as one line, a failure that the command carries on from.
func (c *Client) Warn(action string, err error) {
	explained := proxy.Explain(c.Failed(action, err))
	tell(c.State, fmt.Sprintf("warning: %s. %s", strings.TrimSuffix(explained.Problem, "."), explained.Hint))
}

// tell also writes to the log, since under ControlPersist nobody sees stderr.
func tell(dir state.Dir, lines ...string) {
	dir.Log(lines...)
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("ssm-proxy: " + line + lineEnding())
	}
	_, _ = os.Stderr.WriteString(text.String())
}

// lineEnding allows for a terminal that ssh has made raw.
func lineEnding() string {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return "\r\n"
	}
	return "\n"
}
