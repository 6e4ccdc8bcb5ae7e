package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/forwarding"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

func newForwardCommand() *cobra.Command {
	var locals []string
	cmd := &cobra.Command{
		Use:   "forward TARGET -L [BIND:]PORT:[HOST:]PORT ... [-- COMMAND]",
		Short: "Forward local ports, with no sshd",
		Long: `Forward local ports to the target, or to hosts behind it, until interrupted.
When a session ends, the next connection opens another.

With a COMMAND, the forwards last as long as it runs, and its exit status is
ours. It finds the first local port in SSM_PROXY_PORT, and each in
SSM_PROXY_PORT_1, SSM_PROXY_PORT_2 and so on.`,
		Example: "  ssm-proxy forward bastion -L 5432:db.internal:5432 -L 0:3389\n" +
			"  ssm-proxy forward ecs:shop/api -L 8080:8080 -L 5432:rds:orders\n" +
			"  ssm-proxy forward bastion -L 0:db.internal:5432 -- sh -c 'pg_dump -h localhost -p $SSM_PROXY_PORT app'",
		Args:              beforeCommand(arguments(1, 1)),
		ValidArgsFunction: completeTarget(),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(locals) == 0 {
				return usageError(cmd, errors.New("there is no -L to say what to forward"))
			}
			specs := make([]forward.Spec, len(locals))
			for i, local := range locals {
				if specs[i], err = forward.ParseSpec(local); err != nil {
					return err
				}
			}
			chosen, err := settingsWithNoUser(cmd, args[0])
			if err != nil {
				return err
			}
			env := envOf(cmd, chosen)
			request := forwarding.Request{Query: chosen.Query, Specs: specs}
			if len(args) > 1 {
				return forwarding.RunCommand(cmd.Context(), env, request, args[1:])
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return forwarding.Run(ctx, env, request)
		},
	}
	cmd.Flags().StringArrayVarP(&locals, "local", "L", nil,
		"a `forward`, as in ssh; on loopback unless BIND is given, and port 0 picks one")
	return cmd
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
			return usageError(cmd, errors.New("there is no command after --"))
		}
		return check(cmd, args[:dash])
	}
}
