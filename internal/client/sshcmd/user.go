package sshcmd

import (
	"context"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
)

// statesUser reports whether ssh's options or its configuration state a user. A configuration
// that ssh rejects counts as one that does, so that ssh gets to say what is wrong with it.
func statesUser(ctx context.Context, ssh openssh.Installation, given openssh.CommandLine, host, id string) bool {
	given.Before = append([]string{"-o", "HostName=" + id}, given.Before...)
	given.Destination = host
	settings, err := ssh.StatedSettings(ctx, given)
	return err != nil || settings.Get("user") != ""
}
