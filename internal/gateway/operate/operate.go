// Package operate has the commands of operators and auditors. The program runs them from a shell, and the gateway over
// ssh, with the same flags and output. The console calls the same methods of [Site].
//
// A method that returns rows may return an error with them, which says what they lack. They are nil if there is no
// answer at all.
package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

// A Site is a gateway as a command finds it.
type Site struct {
	// Config has only the keys that lead to the records if the file has a Mistake.
	Config  *config.Config
	Mistake error
	Records *signed.Store
	Cloud   *reach.Cloud

	// By is who runs the command.
	By string
	// Note gets a reading or a search into the audit log. If it fails, nothing may be shown.
	Note func(context.Context, history.Order) error
	// Remote says that the command runs inside the gateway, for someone who may not use its files or its memory.
	Remote bool
	// Say is given each remark on an answer.
	Say func(text string, isWarning bool)
}

// Inside returns the site as one of the gateway's own connections finds it.
func Inside(c *access.Connection, asked access.Channel, records *signed.Store, cloud *reach.Cloud) *Site {
	return &Site{
		Config: c.Config(), Records: records, Cloud: cloud, By: c.User, Remote: true,
		Note: func(_ context.Context, reading history.Order) error { return c.AuditReading(asked, reading) },
	}
}

func (site *Site) say(format string, values ...any)  { site.Say(fmt.Sprintf(format, values...), false) }
func (site *Site) warn(format string, values ...any) { site.Say(fmt.Sprintf(format, values...), true) }

// Output is where a command writes.
type Output struct {
	Out, Err                     io.Writer
	OutIsTerminal, ErrIsTerminal bool
}

// A shell is what every command has.
type shell struct {
	Output
	open   func() (*Site, error)
	prefix string // how the user starts a command
}

// Commands returns the commands, which call open once their flags have been read.
func Commands(open func() (*Site, error), output Output) []*cobra.Command {
	return shell{output, open, "ssm-gatewayd"}.commands()
}

func (s shell) commands() []*cobra.Command {
	return slices.Concat(
		usage.Group("Operator Commands", s.status(), s.connections(), s.signIns(), s.disconnect()),
		usage.Group("Auditor Commands", s.history(), s.search(), s.recording(), s.changes(), s.verify(), s.whoCan(), s.why()),
	)
}

// overSSH is how a user starts a command inside the gateway.
const overSSH = "ssh GATEWAY"

// RemoteHelp returns the commands as ssh offers them, for their help alone.
func RemoteHelp() []*cobra.Command { return shell{prefix: overSSH}.commands() }

// IsCommand reports whether a word is one of the commands.
func IsCommand(word string) bool {
	return slices.ContainsFunc(shell{}.commands(), func(command *cobra.Command) bool { return command.Name() == word })
}

// NeedsOperator reports whether a command does more than read.
func NeedsOperator(word string) bool { return word == "disconnect" }

// Run runs a command over ssh, and returns its exit status.
func Run(ctx context.Context, site *Site, words []string, output Output) int {
	open := func() (*Site, error) { return site, nil }
	return Execute(ctx, words, output, shell{output, open, overSSH}.commands()...)
}

// RemoteRoot returns the parent of commands that are run over ssh.
func RemoteRoot(commands ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use: "GATEWAY",
		Long: `Run one of the gateway's own commands. Those of operators and auditors are only
for their groups. To log in instead, run: ssh USER+INSTANCE@GATEWAY`,
		Example:           shell{prefix: overSSH}.example("list", "help request"),
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: overSSH},
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	usage.AddHelp(root)
	root.Flags().BoolP("help", "h", false, "")
	root.Flags().Lookup("help").Hidden = true // Before a command, ssh would take it for its own.
	usage.AddCommands(root, commands...)
	return root
}

// Execute is Run for any commands.
func Execute(ctx context.Context, words []string, output Output, commands ...*cobra.Command) int {
	root := RemoteRoot(commands...)
	root.SetArgs(words)
	root.SetOut(output.Out)
	root.SetErr(output.Err)
	err := root.ExecuteContext(ctx)
	PrintError(output.Err, err)
	if err != nil {
		return 1
	}
	return 0
}

// PrintError gives each error a line, and another to its hint.
func PrintError(to io.Writer, err error) {
	printed := map[string]bool{}
	for _, part := range hint.Split(err) {
		lines := []string{part.Error()}
		if known, ok := errors.AsType[*hint.Error](part); ok && known.Hint != "" {
			lines = append(lines, known.Hint)
		}
		for _, line := range lines {
			if !printed[line] {
				printed[line] = true
				_, _ = fmt.Fprintln(to, "ssm-gatewayd:", safetext.Printable(line))
			}
		}
	}
}

type runFunc func(ctx context.Context, site *Site, args []string, asJSON bool) error

// command makes a command with the flag --json.
func (s shell) command(use, short string, run runFunc) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{Use: use, Short: short, Args: usage.Arguments(0, 0)}
	command.RunE = func(cmd *cobra.Command, args []string) error {
		site, err := s.open()
		if err != nil {
			return err
		}
		site.Say = s.say
		if site.Mistake != nil && cmd.Name() != "status" {
			site.warn("no replica can load the configuration: %v", site.Mistake)
		}
		return run(cmd.Context(), site, args, asJSON)
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON, for scripts")
	return command
}

// example returns lines for a command's help.
func (s shell) example(lines ...string) (text string) {
	for _, line := range lines {
		text += "\n  " + s.prefix + " " + line
	}
	return text[1:]
}

func (s shell) say(text string, isWarning bool) {
	if isWarning {
		text = "warning: " + text
	}
	_, _ = fmt.Fprintln(s.Err, "ssm-gatewayd:", safetext.Printable(text))
}
