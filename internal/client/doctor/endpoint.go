package doctor

import (
	"context"
	"fmt"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// checksForEndpoint replaces the checks that are about Session Manager.
func (d *examination) checksForEndpoint(checks []check) []check {
	if d.env.Options.Transport != transport.Endpoint {
		return checks
	}
	unused := func(context.Context) (string, error) { return "", skipped("not used with --transport endpoint") }
	keysNeedAgent := d.env.Options.KeyDelivery == keys.ByRunCommand
	for i, c := range checks {
		switch c.name {
		case "endpoint ssm", "agent":
			if !keysNeedAgent {
				checks[i].run = unused
			}
		case "endpoint ssmmessages":
			checks[i].run = unused
		case "permissions":
			checks[i].run = d.checkEndpointPermissions
		case "transport":
			checks[i].run = d.checkEndpoint
		}
	}
	return checks
}

// checkEndpointPermissions leaves failures other than denials to the later checks.
func (d *examination) checkEndpointPermissions(ctx context.Context) (string, error) {
	if err := d.prepareLogin(); err != nil {
		return "", err
	}
	stream, err := d.access.Transport.Dial(ctx, d.instance, d.conn.port)
	if awsapi.IsDenied(err) {
		return "", namePolicy(err, "user-endpoint.json allows the endpoint.")
	}
	if err != nil {
		return "", skipped("no tunnel could be opened")
	}
	stream.Abort()
	if d.login.Signer == nil {
		return "may open tunnels", nil
	}
	if err := d.access.Push(ctx, d.login); awsapi.IsDenied(err) {
		return "", err
	}
	return "may open tunnels, and deliver keys", nil
}

func (d *examination) checkEndpoint(ctx context.Context) (string, error) {
	if d.For == Shell || d.For == Forward {
		return "", d.env.Options.NeedSessions(string(d.For))
	}
	route, err := d.env.Endpoint().Find(ctx, d.instance)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Instance Connect Endpoint %s, to %s, for an hour at most", route.EndpointID, route.Address), nil
}

// suggestEndpoint explains an agent that is not connected, with the way around it if there is one.
func (d *examination) suggestEndpoint(ctx context.Context) error {
	if d.For == Shell || d.For == Forward || d.env.Options.Transport == transport.Endpoint {
		return errNotConnected
	}
	route, err := d.env.Endpoint().Find(ctx, d.instance)
	if err != nil {
		return errNotConnected
	}
	return &hint.Error{
		Problem: errNotConnected.Problem,
		Hint: fmt.Sprintf("%s Or use --transport endpoint, which needs no agent: the instance's VPC has %s.",
			errNotConnected.Hint, route.EndpointID),
	}
}
