package main

import (
	"context"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/plugin"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// runAsPlugin takes its settings from the environment: the arguments are its caller's.
func runAsPlugin(args []string) (status int) {
	chosen, err := cli.NewSources(nil).Settings(context.Background(), settings.ToRecord, target.Destination{})
	if err != nil {
		chosen.Options = settings.Defaults()
	}
	return plugin.Main(args, chosen.Options, err)
}
