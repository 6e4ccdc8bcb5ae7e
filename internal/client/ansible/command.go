package ansible

import (
	"context"
	"io"

	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Print is the inventory command. Given a host, it prints only that one's variables.
func Print(ctx context.Context, command fleet.Command, host string, longNames bool) (err error) {
	request := Request{LongNames: longNames}
	if request.SSH, request.Program, err = openssh.FindWithProgram(ctx); err != nil {
		return err
	}
	env, listing, err := command.Find(ctx, "")
	if err != nil {
		return err
	}
	// A partial listing is not printed: its short names could mean other machines than they do in the whole.
	if err := listing.Report(env); err != nil {
		return err
	}
	request.Instances = listing.Instances
	if request.Routes, err = routesFor(ctx, command, listing); err != nil {
		return err
	}
	made, err := Make(ctx, env, request)
	if err != nil {
		return err
	}
	var printed any = made.Script()
	if host != "" {
		printed = made.VarsOf(host)
	}
	text, err := safetext.JSON(printed)
	if err == nil {
		_, err = io.WriteString(command.Out.Stdout, text)
	}
	return err
}

// routesFor leaves out what setup gave ssh with no suffix, unless every account is covered.
func routesFor(ctx context.Context, command fleet.Command, listing fleet.Listing) (map[string]openssh.Route, error) {
	if command.All {
		return command.Routes(ctx, listing)
	}
	chosen, err := command.Sources.Settings(ctx, settings.ToReach, target.Destination{})
	if err != nil {
		return nil, err
	}
	route, err := chosen.Flags.Anywhere().Route()
	return map[string]openssh.Route{chosen.Suffix: route}, err
}
