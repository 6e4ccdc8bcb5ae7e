package awsconfig

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/sync/singleflight"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// expiryMargin lets a login that begins with some credentials end with them.
const expiryMargin = time.Minute

// credentials wraps a source. It shares temporary credentials between processes, and
// looks for the source afresh for each renewal, since other tools rewrite the AWS files.
type credentials struct {
	options     Options
	origin      Origin
	fingerprint func() string
	cacheDir    statedir.Dir
	locate      func() (source, error)

	fetches singleflight.Group
	// The fetch in progress owns these.
	located  *source // unused so far, so it saves one reading of the files
	naming   naming
	fetchCtx context.Context

	mu       sync.Mutex
	current  aws.Credentials
	rejected []string // the latest access keys that AWS no longer takes
	served   bool     // credentials have been handed out, so any terminal now belongs to ssh
}

// install returns a copy of config that uses c.
func (c *credentials) install(config aws.Config) aws.Config {
	config = config.Copy()
	config.Credentials = c
	config.APIOptions = []func(*middleware.Stack) error{awsapi.Check, c.renewOnRejection}
	return config
}

func (c *credentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	c.mu.Lock()
	current := c.current
	c.mu.Unlock()
	if usable(current) {
		return current, nil
	}
	// The fetch outlives a caller that gives up, so that the next need not start over.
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
		// There are two caches, ours and the AWS CLI's, and each may hold a bad key.
		c.rejected = append(c.rejected[max(0, len(c.rejected)-1):], rejected.AccessKeyID)
		c.current = aws.Credentials{}
	}
}

func usable(credentials aws.Credentials) bool {
	return credentials.HasKeys() && (!credentials.CanExpire || time.Until(credentials.Expires.Round(0)) > expiryMargin)
}

// renew offers a sign-in outside any lock of the cache, since a person may take minutes.
func (c *credentials) renew() (aws.Credentials, error) {
	fresh, err := c.locateAndFetch()
	expired, isExpired := errors.AsType[*ssologin.ExpiredError](err)
	if !isExpired {
		return fresh, err
	}
	if err := c.offerSignIn(expired); err != nil {
		return aws.Credentials{}, err
	}
	fresh, err = c.locateAndFetch()
	if _, isExpired := errors.AsType[*ssologin.ExpiredError](err); isExpired {
		return aws.Credentials{}, &hint.Error{
			Problem: "IAM Identity Center does not accept the new SSO login",
			Hint:    "Check sso_start_url and sso_region in ~/.aws/config.",
		}
	}
	return fresh, err
}

func (c *credentials) locateAndFetch() (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	c.fetchCtx = ctx

	from := c.located
	c.located = nil
	if from == nil {
		found, err := c.locate()
		if err != nil {
			return aws.Credentials{}, explainLoad(err)
		}
		from = &found
	}
	fresh, err := c.fetch(ctx, *from)
	if err != nil {
		return aws.Credentials{}, c.explain(err, *from)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = fresh
	c.served = true
	return fresh, nil
}

// ErrNoTerminal is what Options.AskMFA and Options.OfferSignIn return when there is nobody to ask.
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

func (c *credentials) explain(err error, from source) error {
	profile := quoteForShell(c.options.ProfileName())
	explained := awsapi.Explain(err)
	explained.Problem = strings.ReplaceAll(explained.Problem, "failed to refresh cached credentials, ", "")
	known, isKnown := errors.AsType[*hint.Error](err)
	ended, hasEnded := errors.AsType[signInError](err)

	switch {
	case hasEnded:
		return ended
	case errors.Is(err, ErrNoTerminal) && from.borrowsName:
		return c.loginNeeded("an MFA code is needed, and there is no terminal to ask on",
			"Start the session again. With role_session_name in the profile, a code given elsewhere can renew it.")
	case errors.Is(err, ErrNoTerminal):
		return c.loginNeeded("an MFA code is needed, and there is no terminal to ask on", fmt.Sprintf(
			"Run `ssm-proxy doctor --profile %s` in a terminal; the credentials that it gets are shared.", profile))
	case isKnown && known.Err == nil:
		return known
	case wrongMFACode(err):
		return &hint.Error{Problem: explained.Problem, Hint: "Try again with the next MFA code; each works once."}
	}
	return &hint.Error{
		Problem: "cannot get AWS credentials: " + explained.Problem, Hint: explained.Hint, Flags: explained.Flags, Err: err,
	}
}

// wrongMFACode reads the message, since STS gives this the code of any other denial.
func wrongMFACode(err error) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && strings.Contains(refusal.ErrorMessage(), "MultiFactorAuthentication")
}

// quoteForShell makes a name one word of a command that a hint tells the user to run.
func quoteForShell(text string) string {
	if safetext.IsPlainWord(text) && text[0] != '~' {
		return text
	}
	return safetext.QuoteShell(text)
}

func (c *credentials) loginNeeded(problem, fix string) error {
	err := &hint.Error{Problem: problem, Hint: fix}
	if c.options.OnLoginNeeded != nil && c.hasServed() {
		c.options.OnLoginNeeded(err)
	}
	return err
}

// signInError is the failure of every profile that depends on one login.
type signInError struct {
	error
	login string
}

func (e signInError) Unwrap() error { return e.error }

func (c *credentials) signInNeeded(login, problem, fix string) error {
	return signInError{c.loginNeeded(problem, fix), login}
}

// NeedsSignIn reports whether a sign-in would fix a failure.
func NeedsSignIn(err error) bool { return SameSignIn(err, err) }

// SameSignIn reports whether one sign-in would fix both failures.
func SameSignIn(a, b error) bool {
	first, ok := errors.AsType[signInError](a)
	second, _ := errors.AsType[signInError](b)
	return ok && first.login == second.login
}
