package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/forwarding"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/token"
	"github.com/ssm-proxy/ssm-proxy/internal/client/tunnels"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newUpCommand() *cobra.Command {
	var detach, isBackground bool
	cmd := &cobra.Command{
		Use:   "up [NAME...] [-- COMMAND]",
		Short: "Serve the tunnels of ssm-proxy.yaml",
		Long: `Serve named tunnels from the nearest ssm-proxy.yaml: until interrupted, in the
background, or for one command. Each has a session only while it is used.

  tunnels:
    orders: {target: bastion.prod.ssm, port: 5432, to: "rds:orders", db_user: app}
    cache:  {target: bastion, port: 6379, to: "cache.internal:6379", via: ssh}
    admin:  {target: web-01, profile: dev, region: eu-west-1, port: 8080, to: "80"}
    vpc:    {target: bastion.prod.ssm, port: 1080, proxy: true}`,
		Example:           "  ssm-proxy up --detach\n  ssm-proxy up orders -- psql",
		ValidArgsFunction: completeTunnels,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, command := args, []string(nil)
			if dash := cmd.ArgsLenAtDash(); dash == len(args) {
				return usage.Error(cmd, errors.New("there is no command after --"))
			} else if dash >= 0 {
				names, command = args[:dash], args[dash:]
			}
			request := tunnelsRequest(cmd, names)
			if command != nil && detach {
				return usage.Error(cmd, errors.New("the tunnels of a command end with it, so --detach does not go with one"))
			}
			ctx := cmd.Context()
			if command == nil {
				interrupted, stop := untilInterrupted(ctx)
				defer stop()
				ctx = interrupted
			}
			if isBackground {
				return tunnels.Background(ctx, request)
			} else if detach {
				return tunnels.Detach(ctx, request)
			}
			up, err := tunnels.Load(ctx, request, cli.Interactive())
			switch {
			case err != nil:
				return err
			case command != nil:
				return forwarding.RunCommand(ctx, request.Out, up, command)
			}
			return forwarding.Run(ctx, request.Out.Stdout, up)
		},
	}
	addFileFlag(cmd)
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "return once they are up, and serve them until down")
	cmd.Flags().BoolVar(&isBackground, tunnels.BackgroundFlag, false, "be the process that --detach leaves")
	_ = cmd.Flags().MarkHidden(tunnels.BackgroundFlag) // It exists.
	return cmd
}

func newStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the named tunnels",
		Long: `Show each tunnel of the nearest ssm-proxy.yaml, with its machine, its traffic and
its last error. Where there is no such file, show all that are up.`,
		Example: "  ssm-proxy status --json",
		Args:    usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return tunnels.Status(cmd.Context(), tunnelsRequest(cmd, nil), asJSON)
		},
	}
	addFileFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, for scripts")
	return cmd
}

func newDownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "down [NAME...]",
		Short:             "End named tunnels",
		Long:              "End tunnels of the nearest ssm-proxy.yaml, with their connections and sessions.",
		Example:           "  ssm-proxy down\n  ssm-proxy down orders",
		ValidArgsFunction: completeTunnels,
		RunE: func(cmd *cobra.Command, args []string) error {
			return tunnels.Down(cmd.Context(), tunnelsRequest(cmd, args))
		},
	}
	addFileFlag(cmd)
	return cmd
}

func addFileFlag(cmd *cobra.Command) {
	file := cmd.Flags().StringP("file", "f", "", "the `file` of tunnels, if not the nearest ssm-proxy.yaml")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if *file == "" && cmd.Flags().Changed("file") {
			return usage.Error(cmd, errors.New("--file is empty"))
		}
		return nil
	}
}

func tunnelsRequest(cmd *cobra.Command, names []string) tunnels.Request {
	file, _ := cmd.Flags().GetString("file")
	return tunnels.Request{Out: outputOf(cmd), Flags: sourcesOf(cmd).Flags, File: file, Names: names}
}

func completeTunnels(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return tunnels.Names(tunnelsRequest(cmd, nil).File), cobra.ShellCompDirectiveNoFileComp
}

func newTokenCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:   "token rds:NAME|eks:NAME",
		Short: "Print an IAM token for a database or a cluster",
		Long: `Print a password for an RDS database, which opens connections for 15 minutes, or
the credential that kubectl reads for an EKS cluster.`,
		Example:           "  ssm-proxy token rds:orders --db-user app --profile prod\n  ssm-proxy token eks:shop",
		Args:              usage.Arguments(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			chosen, err := settingsFor(cmd, settings.ToReach)
			if err != nil {
				return err
			}
			return token.Print(cmd.Context(), envOf(cmd, chosen), args[0], user)
		},
	}
	cmd.Flags().StringVar(&user, "db-user", "", "the database's `user`")
	return cmd
}
