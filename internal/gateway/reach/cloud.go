// Package reach finds the instances that a user's rules cover, and opens sessions and logins to them.
package reach

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"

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

// Cloud is all that the gateway asks of AWS.
type Cloud struct {
	// Configs and Resolver act for the gateway itself.
	Configs  awsapi.Source
	Resolver resolve.Resolver
	// ServicesFor acts for a user. The reason is shown with each of their sessions.
	ServicesFor func(cfg *config.Config, user, reason string, share datachannel.Allowance) Services

	// WhoAmI returns the account of the credentials in a scope. It may be nil.
	WhoAmI func(context.Context, target.Scope) (string, error)

	cache      cache
	ownAccount atomic.Pointer[string]
}

// OwnAccount returns the gateway's own account, or "" until CheckCredentials has learnt it.
func (c *Cloud) OwnAccount() string { return aws.ToString(c.ownAccount.Load()) }

// ErrRejected is wrapped by the error for credentials that AWS does not accept.
var ErrRejected = errors.New("AWS rejects the gateway's credentials")

// CheckCredentials makes a call that needs no permission. A network may have no way to STS, so no error but
// [ErrRejected] says anything about the credentials.
func (c *Cloud) CheckCredentials(ctx context.Context, cfg *config.Config) error {
	scopes := cfg.AllRules().Scopes()
	if c.WhoAmI == nil || len(scopes) == 0 {
		return nil
	}
	account, err := c.WhoAmI(ctx, target.Scope{Region: scopes[0].Region})
	if awsapi.IsStale(err) || awsapi.ErrorCode(err) == "SignatureDoesNotMatch" {
		return fmt.Errorf("%w: %s", ErrRejected, awsapi.Explain(err).Problem)
	}
	if err == nil {
		c.ownAccount.Store(&account)
	}
	return err
}

// Services act for one user. In a rule's role each user has a session name of their own,
// which CloudTrail and Session Manager's history then show.
type Services struct {
	Configs   awsapi.Source
	Transport ForwardingTransport
	Pusher    login.Pusher
	// Sessions make the lanes of a bond.
	Sessions ssm.Transport
	Endpoint transport.Transport
}

// A ForwardingTransport can also reach a host behind an instance.
type ForwardingTransport interface {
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

// NewCloud returns the real AWS. It uses no network.
func NewCloud(cfg *config.Config, logger *zap.Logger) *Cloud {
	accounts := awsconfig.NewAccounts(awsconfig.Options{Region: cfg.Region}).As(roleSessionName)
	resolver := resolve.New(accounts)
	state := statedir.Dir(cfg.StateDir)
	servicesFor := func(current *config.Config, user, reason string, share datachannel.Allowance) Services {
		configs := accounts.As(roleSessionOf(user))
		settings := ssm.Settings{Reason: reason, MessagesEndpoint: current.MessagesEndpoint, Logger: logger}
		settings.OneTry, settings.Allowance = true, share
		sessions := ssm.Transport{Configs: configs, Settings: settings, State: state, User: user}
		return Services{
			Configs:   configs,
			Transport: sessions,
			Sessions:  sessions,
			Endpoint:  endpoint.Transport{Configs: configs, Logger: logger, State: state},
			Pusher:    login.AWSPusher{Way: current.KeyDelivery, Config: configs.Config, Describe: resolver.Describe},
		}
	}
	whoAmI := func(ctx context.Context, scope target.Scope) (string, error) {
		own, err := accounts.Config(ctx, scope)
		if err != nil {
			return "", err
		}
		identity, err := sts.NewFromConfig(own).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err != nil {
			return "", err
		}
		return aws.ToString(identity.Account), nil
	}
	return &Cloud{Configs: accounts, Resolver: resolver, ServicesFor: servicesFor, WhoAmI: whoAmI}
}

// region returns the region in effect in a scope.
func (c *Cloud) region(scope target.Scope) (string, error) {
	cfg, err := c.Configs.Config(context.Background(), scope)
	return cfg.Region, err
}

// Check finds a fault in the AWS settings at start-up, even if there are no rules yet.
func (c *Cloud) Check(cfg *config.Config) error {
	if _, err := c.region(target.Scope{}); err != nil {
		return err
	}
	return c.CheckRegions(cfg)
}

// CheckRegions fails if a rule has no region, from the file or from the environment.
func (c *Cloud) CheckRegions(cfg *config.Config) error {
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
