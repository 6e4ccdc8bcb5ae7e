package awsconfig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"golang.org/x/sync/singleflight"

	"github.com/ssm-proxy/ssm-proxy/internal/state"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

const (
	// expiryMargin lets a login that begins with some credentials end with them.
	expiryMargin = time.Minute

	// fetchTimeout leaves time to find a phone and type a code.
	fetchTimeout = 5 * time.Minute
)

// credentials wraps the SDK's chain of providers. It shares temporary credentials
// between processes, and reads the AWS files afresh for each renewal, since other
// tools rewrite them.
type credentials struct {
	options  Options
	cacheDir state.Dir
	load     func(context.Context) (aws.Config, error)

	fetches singleflight.Group
	// The fetch in progress owns these.
	loaded   *aws.Config // unused so far, so it spares one load
	fetchCtx context.Context

	mu       sync.Mutex
	current  aws.Credentials
	rejected string // an access key that AWS no longer takes
	served   bool   // so a terminal, if there is one, now belongs to ssh
}

// cachedCredentials is a profile's file in the cache.
type cachedCredentials struct {
	Source          string    `json:"source"` // a digest of all that selects the identity
	AccessKeyID     string    `json:"access_key_id"`
	SecretAccessKey string    `json:"secret_access_key"`
	SessionToken    string    `json:"session_token"`
	Expires         time.Time `json:"expires"`
}

func (c *credentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	c.mu.Lock()
	current := c.current
	c.mu.Unlock()
	if usable(current) {
		return current, nil
	}
	// The fetch outlives an impatient caller, so that the next need not start over.
	select {
	case result := <-c.fetches.DoChan("", func() (any, error) { return c.renew() }):
		return result.Val.(aws.Credentials), result.Err
	case <-ctx.Done():
		return aws.Credentials{}, context.Cause(ctx)
	}
}

// reject discards credentials, in the cache too.
func (c *credentials) reject(rejected aws.Credentials) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current.AccessKeyID == rejected.AccessKeyID {
		c.rejected, c.current = rejected.AccessKeyID, aws.Credentials{}
	}
}

func usable(credentials aws.Credentials) bool {
	return credentials.HasKeys() && (!credentials.CanExpire || time.Until(credentials.Expires.Round(0)) > expiryMargin)
}

func (c *credentials) renew() (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	c.fetchCtx = ctx

	loaded := c.loaded
	if c.loaded = nil; loaded == nil {
		reloaded, err := c.load(ctx)
		if err != nil {
			return aws.Credentials{}, explainLoad(err, c.options)
		}
		loaded = &reloaded
	}
	chain := describeChain(*loaded, c.options.Profile != "")
	fresh, err := c.fetch(ctx, loaded.Credentials, chain)
	if err != nil {
		return aws.Credentials{}, c.explain(err, chain)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current, c.served = fresh, true
	return fresh, nil
}

func (c *credentials) fetch(ctx context.Context, provider aws.CredentialsProvider, chain chain) (aws.Credentials, error) {
	if chain.digest == "" {
		return provider.Retrieve(ctx)
	}
	name := state.Name(c.options.ProfileName()) + ".json"
	if cached, ok := c.fromCache(name, chain); ok {
		return cached, nil
	}
	// Whoever gets here first asks for the code; the others then find the result.
	defer c.cacheDir.Lock(ctx, name)()
	if cached, ok := c.fromCache(name, chain); ok {
		return cached, nil
	}
	fresh, err := provider.Retrieve(ctx)
	if err == nil && fresh.CanExpire {
		_ = state.Save(c.cacheDir, name, cachedCredentials{
			chain.digest, fresh.AccessKeyID, fresh.SecretAccessKey, fresh.SessionToken, fresh.Expires,
		})
	}
	return fresh, err
}

func (c *credentials) fromCache(name string, chain chain) (aws.Credentials, bool) {
	stored, err := state.Load[cachedCredentials](c.cacheDir, name)
	cached := aws.Credentials{
		AccessKeyID: stored.AccessKeyID, SecretAccessKey: stored.SecretAccessKey, SessionToken: stored.SessionToken,
		CanExpire: true, Expires: stored.Expires, Source: "ssm-proxy's cache",
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return cached, err == nil && stored.Source == chain.digest && stored.AccessKeyID != c.rejected && usable(cached)
}

// ErrNoTerminal is what Options.AskMFA returns when there is nobody to ask.
var ErrNoTerminal = errors.New("there is no terminal to ask on")

func (c *credentials) askMFA(serial string) (string, error) {
	if c.options.AskMFA == nil || c.hasServed() {
		return "", ErrNoTerminal
	}
	return c.options.AskMFA(c.fetchCtx, serial)
}

func (c *credentials) hasServed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.served
}

func (c *credentials) explain(err error, chain chain) error {
	profile := c.options.ProfileName()
	explained := proxy.Explain(err)
	explained.Problem = strings.TrimPrefix(explained.Problem, "failed to refresh cached credentials, ")
	_, fromProcess := errors.AsType[*processcreds.ProviderError](err)
	_, badToken := errors.AsType[*ssocreds.InvalidTokenError](err)

	switch text := err.Error(); {
	case errors.Is(err, ErrNoTerminal):
		return c.loginNeeded("an MFA code is needed, and there is no terminal to ask on",
			fmt.Sprintf("Run `ssm-proxy doctor --profile %s` in a terminal; the credentials that it gets are shared.", profile))
	case chain.sso && (badToken || strings.Contains(text, "SSO token") || strings.Contains(text, "UnauthorizedException")):
		return c.loginNeeded("the SSO login has expired or is missing", fmt.Sprintf("Run `aws sso login --profile %s`.", profile))
	case fromProcess:
		// The SDK's text may quote the program's output, which is meant to be secret.
		return &proxy.Error{
			Problem: "the profile's credential_process failed, or printed something other than credentials",
			Hint:    "Run that command by hand to see why.",
		}
	case strings.Contains(text, "MultiFactorAuthentication"):
		return &proxy.Error{Problem: explained.Problem, Hint: "Try again with the next MFA code; each works once."}
	case strings.Contains(text, "no EC2 IMDS role found"):
		return &proxy.Error{
			Problem: "no AWS credentials were found",
			Hint:    "Choose a profile with --profile or AWS_PROFILE, or set one up with `aws configure` or `aws configure sso`.",
		}
	}
	return &proxy.Error{Problem: "cannot get AWS credentials: " + explained.Problem, Hint: explained.Hint, Err: err}
}

func (c *credentials) loginNeeded(problem, hint string) error {
	err := &proxy.Error{Problem: problem, Hint: hint}
	if c.options.OnLoginNeeded != nil && c.hasServed() {
		c.options.OnLoginNeeded(err)
	}
	return err
}

// chain describes where credentials come from.
type chain struct {
	digest string // empty if they are not worth caching
	sso    bool
}

func describeChain(loaded aws.Config, profileChosen bool) chain {
	var described chain
	var parts []string
	temporary := false
	for _, source := range loaded.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			if !profileChosen && (source.Credentials.HasKeys() || source.WebIdentityTokenFilePath != "") {
				return chain{} // the environment wins over the profile
			}
			parts = append(parts, source.Credentials.AccessKeyID, source.BaseEndpoint)
		case config.SharedConfig:
			for p := &source; p != nil; p = p.Source {
				parts = append(parts, p.Profile, p.Credentials.AccessKeyID, p.CredentialSource, p.CredentialProcess,
					p.WebIdentityTokenFile, p.RoleARN, p.RoleSessionName, p.ExternalID, p.MFASerial,
					p.SSOSessionName, p.SSOStartURL, p.SSOAccountID, p.SSORoleName, p.LoginSession, p.BaseEndpoint)
				if p.SSOAccountID != "" {
					described.sso = true
					parts = append(parts, ssoLoginState(p))
				}
				temporary = temporary || described.sso || p.RoleARN != "" || p.CredentialProcess != ""
			}
		}
	}
	if temporary {
		described.digest = state.Name(parts...)
	}
	return described
}

// ssoLoginState makes `aws sso logout` take effect on our cache as well.
func ssoLoginState(profile *config.SharedConfig) string {
	key := profile.SSOStartURL
	if profile.SSOSession != nil {
		key = profile.SSOSession.Name
	}
	if path, err := ssocreds.StandardCachedTokenFilepath(key); err == nil {
		if _, err := os.Stat(path); err == nil {
			return "logged in"
		}
	}
	return "logged out"
}
