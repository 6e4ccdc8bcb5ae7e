package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/shell"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newShellCommand() *cobra.Command {
	var parameters []string
	cmd := &cobra.Command{
		Use:   "shell TARGET",
		Short: "Open Session Manager's own shell, with no sshd",
		Long: `Open Session Manager's own shell, or the shell or command that --document
describes. Type ~. at the start of a line to leave one that does not answer.`,
		Example: "  ssm-proxy shell web-01\n" +
			"  ssm-proxy shell --any ecs:shop/api\n" +
			"  ssm-proxy shell web-01 --document AWS-StartInteractiveCommand --parameter 'command=bash -l'",
		Args:              usage.Arguments(1, 1),
		ValidArgsFunction: completeTarget(),
		RunE: func(cmd *cobra.Command, args []string) error {
			chosen, err := settingsWithNoUser(cmd, args[0])
			if err != nil {
				return err
			}
			// A document that setup was given is for ssh.
			request := shell.Request{Query: chosen.Query, Document: chosen.Stated["document"], Parameters: map[string][]string{}}
			for _, parameter := range parameters {
				name, value, ok := strings.Cut(parameter, "=")
				if !ok || name == "" {
					return usage.Error(cmd, fmt.Errorf("--parameter %q is not NAME=VALUE", parameter))
				}
				request.Parameters[name] = append(request.Parameters[name], value)
			}
			return shell.Run(envOf(cmd, chosen), request)
		},
	}
	cmd.Flags().StringArrayVar(&parameters, "parameter", nil, "a `NAME=VALUE` for the document; may be repeated")
	return cmd
}
