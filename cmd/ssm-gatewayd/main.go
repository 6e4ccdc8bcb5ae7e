// Command ssm-gatewayd is an SSH gateway to private AWS instances.
package main

import (
	"os"

	"golang.org/x/term"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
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
		Use:           "ssm-gatewayd",
		Short:         "Let a team reach AWS instances with OpenSSH alone",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar((*string)(&file), "config", "/etc/ssm-gatewayd/gateway.yaml", "configuration `file`")
	operator := &operator{file: &file}
	root.PersistentFlags().StringArrayVar(&operator.publicKeys, "public-key", nil,
		"check the records with the gateway's key in this `file`, where host_key cannot be read")
	root.AddCommand(newServeCommand(&file), newCheckCommand(&file))
	root.AddCommand(newForgetCommand(operator), newMigrateCommand(operator))
	root.AddCommand(operate.Commands(operator.open, operate.Output{
		Out: os.Stdout, OutIsTerminal: term.IsTerminal(int(os.Stdout.Fd())),
		Err: os.Stderr, ErrIsTerminal: term.IsTerminal(int(os.Stderr.Fd())),
	})...)
	return root
}

// configFile is the path of the configuration.
type configFile string

func (f configFile) read() ([]byte, error) { return bounded.ReadFile(string(f), config.MaxFileSize) }
