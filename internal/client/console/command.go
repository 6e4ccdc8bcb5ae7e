package console

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// lastAgentWithoutExitCodes mixes stderr into the output, whatever the request says.
const lastAgentWithoutExitCodes = "3.1.1510.0"

// command receives what the agent sends beside a command's output.
type command struct {
	mu   sync.Mutex
	seen commandResult
}

type commandResult struct {
	exited    bool
	exitCode  int
	hadStderr bool
	stderrErr error // the first failure to pass stderr on
}

// Write passes on the command's stderr.
func (c *command) Write(p []byte) (int, error) {
	n, err := os.Stderr.Write(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen.hadStderr = true
	c.seen.stderrErr = cmp.Or(c.seen.stderrErr, err)
	return n, err
}

func (c *command) setExitCode(code int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen.exited = true
	c.seen.exitCode = code
}

func (c *command) result() commandResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen
}

// checkCommand judges a non-interactive command whose session ended with no sign of loss.
func (c *Console) checkCommand(agent datachannel.Handshake, session Session) error {
	result := c.command.result()
	failure := &relay.OutputError{Err: result.stderrErr}
	if result.stderrErr != nil && !stdio.OutputClosed(failure) {
		return stdio.Explain(failure)
	}
	// The agent sends an exit code if, and only if, it keeps stderr apart. Unless the
	// request says, that is up to the document.
	separate := session.SeparateOutputStream
	switch {
	case result.exited, slices.Contains(separate, "false"), !agent.AgentNewerThan(lastAgentWithoutExitCodes):
		return nil
	case result.hadStderr, slices.Contains(separate, "true"):
		return &hint.Error{
			Problem: "the session ended before the command's exit code, so its output may be incomplete",
			Hint:    "Session Manager's history says why it ended. Check what the command did before running it again.",
		}
	}
	session.Warn("the command may have failed or been cut short", &hint.Error{
		Problem: "the agent sent no exit code",
		Hint:    "Pass the parameter separateOutputStream=true to get one.",
	})
	return nil
}
