package main

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newCheckCommand(file *configFile) *cobra.Command {
	var withAWS bool
	command := &cobra.Command{
		Use:   "check",
		Short: "Check the configuration, and show who may do what",
		Long: `Check the configuration, and show who may do what. It fails on all that serve
would refuse, but only warns of a path or an address that this machine lacks.
It starts no session, so --aws does not prove that a role may start one.`,
		Example: "  ssm-gatewayd check --config gateway.yaml\n  ssm-gatewayd check --aws",
		Args:    usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(string(*file))
			if err != nil {
				return err
			}
			return check(cmd, cfg, withAWS)
		},
	}
	command.Flags().BoolVar(&withAWS, "aws", false, "also try each role and the store, and count each rule's instances")
	return command
}

func check(cmd *cobra.Command, cfg *config.Config, withAWS bool) error {
	warnings, err := gateway.Check(cfg)
	if err != nil {
		return err
	}
	for _, warning := range append(cfg.Warnings(), warnings...) {
		cmd.PrintErrln("warning:", warning)
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, line := range cfg.Summary() {
		_, _ = fmt.Fprintln(out, safetext.Printable(line))
	}
	_, _ = fmt.Fprintf(out, "The configuration is valid: %d users, %d rules.\n", len(cfg.Users), len(cfg.Rules))
	if err := out.Flush(); err != nil || !withAWS {
		return err
	}

	var failure error
	for _, finding := range gateway.CheckAWS(cmd.Context(), cfg) {
		status := "ok    "
		if finding.Failed {
			status = "FAILED"
			failure = errors.New("some of the configuration does not work in AWS")
		}
		_, _ = fmt.Fprintf(out, "%s %s: %s\n", status, finding.Subject, safetext.Printable(finding.Result))
	}
	return errors.Join(out.Flush(), failure)
}
