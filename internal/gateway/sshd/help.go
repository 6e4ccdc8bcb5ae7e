package sshd

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

// Commands returns every command that the gateway offers over ssh, for their help alone.
func Commands() []*cobra.Command {
	console := consoleCommand(func(*cobra.Command, []string) error { return nil })
	return slices.Concat(
		usage.Group("User Commands", append(new(listingRequest).commands(), console)...),
		usage.Group("Approval Commands", requester{}.commands()...),
		operate.RemoteHelp(),
	)
}

func (m *menu) showHelp(session *sshconn.PendingSession, asked access.Channel, words []string) error {
	asked.Kind = "help"
	if err := m.access.OpenChannel(asked); err != nil {
		return err
	}
	if len(words) == 0 || words[0] != "help" || len(session.Command()) > maxOwnCommand {
		m.printHelp(session)
		return nil
	}
	text, status := m.parse(words, Commands())
	printLines(session, text, status)
	return nil
}

// parse is for commands that do no more than read their flags. It returns any help or error, and the status for that.
func (m *menu) parse(words []string, commands []*cobra.Command) (lines []string, status uint32) {
	var text strings.Builder
	if operate.Execute(m.access.Context(), words, operate.Output{Out: &text, Err: &text}, commands...) != 0 {
		status = statusUsage
	}
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n"), status
}
