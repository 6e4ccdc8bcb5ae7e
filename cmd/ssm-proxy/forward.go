package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/forwarding"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newForwardCommand() *cobra.Command {
	var locals, proxies []string
	var dbUser string
	via := "ssm"
	cmd := &cobra.Command{
		Use:   "forward TARGET -L [BIND:]PORT:[HOST:]PORT | -D PORT ... [-- COMMAND]",
		Short: "Forward local ports, or be a proxy into the VPC",
		Long: `Forward local ports to the target, or to hosts behind it, until interrupted.
When a session ends, the next connection opens another. -L needs no sshd.
--via ssh adds half-close, checked data and fast uploads.

With a COMMAND, the forwards last as long as it runs, and its exit status is
ours. It finds the first local port in SSM_PROXY_PORT, and each in
SSM_PROXY_PORT_1, SSM_PROXY_PORT_2 and so on.`,
		Example: "  ssm-proxy forward bastion -L 5432:db.internal:5432 -L 0:3389\n" +
			"  ssm-proxy forward bastion -L 0:rds:orders --db-user app -- psql\n" +
			"  ssm-proxy forward bastion -L 0:eks:shop -- kubectl get pods\n" +
			"  ssm-proxy forward bastion -D 0 -- curl https://grafana.internal",
		Args:              beforeCommand(usage.Arguments(1, 1)),
		ValidArgsFunction: completeTarget(),
		RunE: func(cmd *cobra.Command, args []string) error {
			specs, err := parseSpecs(locals, proxies)
			isDatabase := func(spec forward.Spec) bool { return spec.Database != "" }
			switch {
			case err != nil:
				return err
			case len(specs) == 0:
				return usage.Error(cmd, errors.New("there is no -L or -D to say what to forward"))
			case len(proxies) > 0 && via == "ssm" && cmd.Flags().Changed("via"):
				return usage.Error(cmd, errors.New("-D works only over SSH"))
			case cmd.Flags().Changed("db-user") && (dbUser == "" || len(args) == 1 || !slices.ContainsFunc(specs, isDatabase)):
				return usage.Error(cmd, errors.New("--db-user needs a name, a forward to rds:NAME, and a command to get the token"))
			}
			var chosen settings.Settings
			if via == "ssh" || len(proxies) > 0 {
				chosen, err = sourcesOf(cmd).ToReach(cmd.Context(), args[0])
			} else {
				chosen, err = settingsWithNoUser(cmd, args[0])
			}
			if err != nil {
				return err
			}
			group := forwarding.NewGroup(envOf(cmd, chosen), chosen, specs, via == "ssh", dbUser)
			if len(args) > 1 {
				return forwarding.RunCommand(cmd.Context(), outputOf(cmd), group, args[1:])
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return forwarding.Run(ctx, cmd.OutOrStdout(), group)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&locals, "local", "L", nil,
		"a `forward`, as in ssh; on loopback unless BIND is given, and port 0 picks one")
	flags.StringArrayVarP(&proxies, "dynamic", "D", nil, "serve SOCKS5 and HTTP CONNECT on this loopback `port`, over SSH")
	flags.Var(settings.OneOf(&via, "ssm", "ssh"), "via", "what carries each -L")
	flags.StringVar(&dbUser, "db-user", "", "give the command an IAM token for this `user` of rds:NAME")
	return cmd
}

func parseSpecs(locals, proxies []string) (specs []forward.Spec, _ error) {
	for n, text := range slices.Concat(locals, proxies) {
		parse := forward.ParseSpec
		if n >= len(locals) {
			parse = forward.ParseProxySpec
		}
		spec, err := parse(text)
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

// beforeCommand checks the arguments that come before "-- COMMAND". A -- that comes first
// only ends the flags.
func beforeCommand(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		dash := cmd.ArgsLenAtDash()
		switch {
		case dash <= 0:
			return check(cmd, args)
		case dash == len(args):
			return usage.Error(cmd, errors.New("there is no command after --"))
		}
		return check(cmd, args[:dash])
	}
}
