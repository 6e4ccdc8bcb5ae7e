package client

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/names"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// Route is the way through this program with the user's settings and the given flags.
func (c *Client) Route(flags []string) openssh.Route {
	route := openssh.Route{
		Flags:         flags,
		Identity:      c.Options.IdentityFile(),
		DefaultKeys:   c.Options.Identity == "",
		ResumeTimeout: c.Options.ResumeTimeout,
	}
	if c.Options.PublicKey != "" {
		// Given a public key alone, ssh looks for its other half in the agent.
		if route.Identity = strings.TrimSuffix(c.Options.PublicKey, ".pub"); !openssh.Exists(route.Identity) {
			route.Identity = c.Options.PublicKey
		}
	}
	return route
}

// Older versions of ssh paste any user or host name into the ProxyCommand's shell.
var (
	safeHost = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.=-]*$`)
	safeUser = regexp.MustCompile("^([^-'\"`[:cntrl:]][^'\"`[:cntrl:]]*)?$")
)

// SSH becomes the system's ssh, set up to reach the destination through this
// program. Our own settings reach the ProxyCommand through environment, which other
// users cannot read.
func (c *Client) SSH(ctx context.Context, destination Destination, given, environment []string) error {
	if !safeUser.MatchString(destination.User) {
		return &proxy.Error{
			Problem: fmt.Sprintf("ssh cannot be given the user %q", destination.User),
			Hint:    "Write USER@TARGET, such as ec2-user@i-0123456789abcdef0.",
		}
	}
	ssh, err := openssh.Find(ctx)
	if err != nil {
		return err
	}
	program, err := openssh.Program()
	if err != nil {
		return err
	}
	instance, err := c.Resolve(ctx, destination.Target)
	if err != nil {
		return c.Failed("cannot connect to "+destination.Target, err)
	}

	// The name selects the user's own Host blocks; the id is what is dialled, and
	// what any control socket is named for.
	host, arguments := instance.ID, []string{"-o", "HostName=" + instance.ID}
	if safeHost.MatchString(destination.Target) {
		host = destination.Target
	}
	var flags []string
	if names.Region.MatchString(c.AWS.Region) {
		flags = []string{"--region=" + c.AWS.Region}
	}
	for _, option := range c.Route(flags).Options(ssh, program) {
		// ssh keeps the first value that it sees, so leave room for the user's.
		if option.Name == "IdentityFile" || !setsOption(given, option.Name) {
			arguments = append(arguments, "-o", option.Name+"="+option.Value)
		}
	}
	if destination.User != "" {
		arguments = append(arguments, "-l", destination.User)
	}
	return openssh.Become(ssh.Path, slices.Concat(arguments, []string{host}, given), environment)
}

func setsOption(arguments []string, name string) bool {
	for i, argument := range arguments {
		option, isOption := strings.CutPrefix(argument, "-o")
		if isOption && option == "" && i+1 < len(arguments) {
			option = arguments[i+1]
		}
		if key, _, _ := strings.Cut(strings.Replace(option, " ", "=", 1), "="); isOption && strings.EqualFold(key, name) {
			return true
		}
	}
	return false
}
