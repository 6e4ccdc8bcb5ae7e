package sshuser

import (
	"context"
	"os/user"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// CheckEntry refuses the local user's name where ssh has it only because an entry from `ssm-proxy hosts` names
// no user. No lookup runs for such an entry. If our parent cannot be asked, the name counts as stated.
func CheckEntry(ctx context.Context, destination target.Destination) error {
	if local, err := user.Current(); err != nil || local.Username != destination.User {
		return nil
	}
	ssh, line, found := openssh.Parent()
	if !found || !strings.HasSuffix(line.Destination, openssh.EntryEnding) {
		return nil
	}
	if settings, err := ssh.StatedSettings(ctx, line); err != nil || settings.Get("user") != "" {
		return nil
	}
	return &hint.Error{
		Problem: "the entry for " + line.Destination + " names no user",
		Hint:    "Write USER@HOST, or give the machine the tag " + target.UserTag + " and run `ssm-proxy hosts` again.",
	}
}
