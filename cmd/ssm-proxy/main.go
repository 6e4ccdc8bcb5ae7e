// Command ssm-proxy reaches AWS instances over SSH through Session Manager.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/ansible"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/plugin"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
	"github.com/ssm-proxy/ssm-proxy/internal/version"
)

func main() {
	out := report.NewOutput(os.Stdout, os.Stderr)
	status := runByName(context.Background(), out, os.Args[0], os.Args[1:])
	cli.EndSessions(out)
	os.Exit(status)
}

// runByName acts as the program whose name it was started under, and returns the exit status.
func runByName(ctx context.Context, out report.Output, name string, args []string) int {
	switch {
	case plugin.IsName(name):
		if program, found := setup.UpgradedProgram(); found {
			process.HandOver(program)
		}
		return plugin.Main(out, args)
	case ansible.IsLink(name):
		_ = out.Error(ansible.Become(ctx, name, args))
		return ansible.StatusUnreachable
	}
	return run(ctx, out, args)
}

// run runs one of ssm-proxy's own commands.
func run(ctx context.Context, out report.Output, args []string) int {
	root := newRootCommand()
	root.SetOut(out.Stdout)
	root.SetErr(out.Stderr)
	root.SetArgs(args)
	// Before the flags are read, since an error in them must be seen too.
	if cmd, _, err := root.Find(args); err == nil && cmd.Name() == "connect" {
		process.HandOverToSelf()
		term.ReclaimStderr()
	}
	cmd, err := root.ExecuteContextC(ctx)
	if out.Error(err) == nil || cmd.Name() == "inventory" && ansible.StopCaller(out.Stdout) {
		return 0
	}
	return report.StatusOf(err)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ssm-proxy",
		Short: "Reach AWS instances over SSH through Session Manager",
		Long: `Reach AWS instances over SSH through Session Manager.

Each global flag can also be set in the environment: --key-type as
SSM_PROXY_KEY_TYPE, and so on.`,
		Example: "  ssm-proxy setup\n" +
			"  ssm-proxy list\n" +
			"  ssh ec2-user@web-01.ssm",
		Version: version.String(),
	}
	usage.AddHelp(root, "profile", "region", "suffix", "verbose")
	root.PersistentFlags().AddFlagSet(settings.NewFlagSet())
	root.AddCommand(
		newConnectCommand(),
		newDefaultUserCommand(),
		newSSHCommand(),
		newSetupCommand(),
		newLoginCommand(),
		newListCommand(),
		newHostsCommand(),
		newFetchNamesCommand(),
		newInventoryCommand(),
		newDoctorCommand(),
		newKnownHostsCommand(),
		newExecCommand(),
		newShellCommand(),
		newForwardCommand(),
		newUpCommand(),
		newStatusCommand(),
		newDownCommand(),
		newTokenCommand(),
		newCopyCommand(),
	)
	usage.AddCompletion(root, "commands, flags, values and targets")
	addFlagCompletion(root)
	return root
}

// untilInterrupted is for commands that have sessions to end before they exit.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(ctx, signals...)
}
