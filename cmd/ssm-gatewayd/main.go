// Command ssm-gatewayd is an SSH gateway to private AWS instances.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/version"
)

func main() {
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "ssm-gatewayd:", err)
		if known, ok := errors.AsType[*hint.Error](err); ok {
			fmt.Fprintln(os.Stderr, "ssm-gatewayd:", known.Hint)
		}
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
	root.AddCommand(newServeCommand(&file), newCheckCommand(&file), newForgetCommand(&file))
	root.AddCommand(newConnectionsCommand(&file), newDisconnectCommand(&file), newHistoryCommand(&file))
	root.AddCommand(newRecordingCommand(&file), newMigrateCommand(&file))
	return root
}

// configFile is the path of the configuration.
type configFile string

const maxConfigSize = 8 << 20

func (f configFile) read() ([]byte, error) { return bounded.ReadFile(string(f), maxConfigSize) }

func (f configFile) parse(content []byte) (*config.Config, error) {
	cfg, err := config.Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f, err)
	}
	return cfg, nil
}

func (f configFile) load() (*config.Config, error) {
	content, err := f.read()
	if err != nil {
		return nil, err
	}
	return f.parse(content)
}

func (f configFile) openStore() (*config.Config, store.Store, error) {
	cfg, err := f.load()
	if err != nil {
		return nil, nil, err
	}
	objects, err := gateway.OpenStore(cfg)
	return cfg, objects, err
}
