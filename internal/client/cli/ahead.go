package cli

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// OpenAhead begins to open the connections that one session with a host will need, so that their
// handshakes pass during the calls that come before. It does not wait, and it reports nothing:
// whatever is wrong will be met again by the call that it concerns.
func (e *Env) OpenAhead(ctx context.Context, query target.Query, withKey bool) {
	config, err := e.Accounts.Config(ctx, query.Scope)
	if err != nil {
		return
	}
	client, ours := config.HTTPClient.(*netdial.Client)
	if !ours {
		return
	}
	for _, endpoint := range endpointsAhead(ctx, e.Options, config, query.Name, withKey) {
		client.OpenAhead(endpoint)
	}
}

// endpointsAhead lists the endpoints in the order of their use. One that is unknown is empty.
func endpointsAhead(ctx context.Context, o settings.Options, config aws.Config, name string, withKey bool) []url.URL {
	if !target.IsRegion(config.Region) {
		return nil
	}
	delivery := o.KeyDelivery
	if !withKey {
		delivery = keys.NoDelivery
	}
	isNode := target.IsID(name) && strings.HasPrefix(name, "mi-")

	var endpoints []url.URL
	usesSessions := o.Transport != transport.Endpoint
	if !target.IsID(name) || delivery == keys.Auto && !isNode || !usesSessions {
		endpoints = append(endpoints, resolve.EC2Endpoint(ctx, config).URL)
	}
	if usesSessions {
		sessions := awsapi.SSMEndpoint(ctx, config)
		endpoints = append(endpoints, sessions.URL, messagesEndpoint(o, sessions))
	}
	if (delivery == keys.ByInstanceConnect || delivery == keys.Auto) && !isNode {
		endpoints = append(endpoints, awsapi.InstanceConnectEndpoint(ctx, config, true).URL)
	}
	return endpoints
}

// messagesEndpoint predicts the host of the stream URL. Only a standard SSM endpoint implies one.
func messagesEndpoint(o settings.Options, sessions awsapi.ServiceEndpoint) url.URL {
	if given, err := awsapi.ParseMessagesEndpoint(o.MessagesEndpoint); given != nil || err != nil {
		return *cmp.Or(given, &url.URL{})
	}
	domain, isSSM := strings.CutPrefix(sessions.URL.Host, "ssm.")
	if !sessions.Standard || !isSSM {
		return url.URL{}
	}
	return url.URL{Scheme: "https", Host: "ssmmessages." + domain}
}
