package gateway

import (
	"context"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// cloud is all that the gateway asks of AWS.
type cloud struct {
	// configs and resolver act for the gateway itself.
	configs  awsapi.Source
	resolver resolve.Resolver
	listings listings
	// servicesFor acts for a user. The reason is shown with each of their sessions.
	servicesFor func(cfg *config.Config, user, reason string, share datachannel.Allowance) services
}

// services act for one user. In a rule's role each user has a session name of their own,
// which CloudTrail and Session Manager's history then show.
type services struct {
	configs   awsapi.Source
	transport forwardingTransport
	pusher    login.Pusher
	// sessions make the lanes of a bond.
	sessions ssm.Transport
	endpoint transport.Transport
}

// A forwardingTransport can also reach a host behind an instance.
type forwardingTransport interface {
	transport.Transport
	Forward(ctx context.Context, via target.Target, to ssm.Forwarding) (_ *forward.Tunnel, sessionID string, _ error)
}

const roleSessionName = "ssm-gatewayd"

// roleSessionOf returns a name that STS accepts as it is, and that no other user has.
func roleSessionOf(user string) string {
	const maxLength = 64
	const prefix = roleSessionName + "."
	return prefix + policy.Label(user, maxLength-len(prefix))
}

func newCloud(cfg *config.Config, logger *zap.Logger) *cloud {
	accounts := awsconfig.NewAccounts(awsconfig.Options{Region: cfg.Region}).As(roleSessionName)
	resolver := resolve.New(accounts)
	state := statedir.Dir(cfg.StateDir)
	servicesFor := func(current *config.Config, user, reason string, share datachannel.Allowance) services {
		configs := accounts.As(roleSessionOf(user))
		settings := ssm.Settings{Reason: reason, MessagesEndpoint: current.MessagesEndpoint, Logger: logger}
		settings.Paced, settings.Allowance = true, share
		sessions := ssm.Transport{Configs: configs, Settings: settings, State: state, User: user}
		return services{
			configs:   configs,
			transport: sessions,
			sessions:  sessions,
			endpoint:  endpoint.Transport{Configs: configs, Logger: logger, State: state},
			pusher:    login.AWSPusher{Way: current.KeyDelivery, Config: configs.Config, Describe: resolver.Describe},
		}
	}
	return &cloud{configs: accounts, resolver: resolver, servicesFor: servicesFor}
}

// region returns the region in effect in a scope.
func (c *cloud) region(scope target.Scope) (string, error) {
	cfg, err := c.configs.Config(context.Background(), scope)
	return cfg.Region, err
}

// check finds a fault in the AWS settings at start-up, even if there are no rules yet.
func (c *cloud) check(cfg *config.Config) error {
	if _, err := c.region(target.Scope{}); err != nil {
		return err
	}
	return c.checkRegions(cfg)
}

func (c *cloud) checkRegions(cfg *config.Config) error {
	rules := cfg.AllRules()
	for _, scope := range rules.Scopes() {
		region, err := c.region(scope)
		if err != nil {
			return err
		}
		if region == "" {
			return &hint.Error{
				Problem: "rule " + rules.In(scope)[0].Name + " has no region",
				Hint:    "Set region in the configuration, or AWS_REGION.",
			}
		}
	}
	return nil
}
