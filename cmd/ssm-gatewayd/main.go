// Command ssm-gatewayd is an SSH gateway to private AWS instances.
package main

import (
	"os"

	"golang.org/x/term"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
	"github.com/ssm-proxy/ssm-proxy/internal/version"
)

func main() {
	if err := newRootCommand().Execute(); err != nil {
		operate.PrintError(os.Stderr, err)
		os.Exit(exitCode(err))
	}
}

func newRootCommand() *cobra.Command {
	var file configFile
	root := &cobra.Command{
		Use:   "ssm-gatewayd",
		Short: "Let a team reach AWS instances with OpenSSH alone",
		Long: `Let a team reach AWS instances with OpenSSH alone.

This is an SSH gateway to Session Manager, which grants access by the rules in
one file, and keeps signed records. Its users have commands of their own, which
` + "`ssh GATEWAY help`" + ` lists.`,
		Example: "  ssm-gatewayd check --config gateway.yaml\n" +
			"  ssm-gatewayd serve --config gateway.yaml\n" +
			"  ssm-gatewayd history --user ann --since 24h",
		Version: version.String(),
	}
	usage.AddHelp(root)
	root.Flags().Bool("version", false, "print the version") // Cobra's would take -v, which is the client's --verbose.
	root.PersistentFlags().StringVar((*string)(&file), "config", "/etc/ssm-gatewayd/gateway.yaml", "configuration `file`")
	operator := &operator{file: &file}
	root.PersistentFlags().StringArrayVar(&operator.publicKeys, "public-key", nil,
		"check the records with the gateway's key in this `file`, where host_key cannot be read")
	usage.AddCommands(root, usage.Group("Server Commands",
		newServeCommand(&file), newCheckCommand(&file), newForgetCommand(operator), newMigrateCommand(operator))...)
	usage.AddCommands(root, operate.Commands(operator.open, operate.Output{
		Out: os.Stdout, OutIsTerminal: term.IsTerminal(int(os.Stdout.Fd())),
		Err: os.Stderr, ErrIsTerminal: term.IsTerminal(int(os.Stderr.Fd())),
	})...)
	usage.AddCompletion(root, "commands and flags")
	return root
}

// configFile is the path of the configuration.
type configFile string

func (f configFile) read() ([]byte, error) { return bounded.ReadFile(string(f), config.MaxFileSize) }
