// Package awsconfig builds the SDK's configuration by the AWS CLI's rules, with a
// transport for corporate networks and with credentials that processes share.
package awsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// Options override what the environment and the AWS files say.
type Options struct {
	Profile     string
	Region      string
	PostQuantum netdial.PostQuantum
	State       statedir.Dir

	// SessionName is for roles whose profile gives none, in place of the person's
	// name. It lets a process carry on an SSM session that another has started.
	SessionName string

	// ReuseCredentials accepts a credential_process's latest cached answer. It is for a process
	// that serves the same ssh as the one that got that answer.
	ReuseCredentials bool

	// DetachHelper, if set, keeps a credential_process from the terminal, where it could ask questions.
	DetachHelper func(*exec.Cmd)

	// AskMFA gets a code from the user. If it is nil, nobody can be asked.
	AskMFA func(ctx context.Context, serial string) (string, error)

	// OfferSignIn lets the user renew an SSO login, and returns nil if that has been done.
	// If it is nil, nobody can be asked.
	OfferSignIn func(context.Context, *ssologin.ExpiredError) error

	// OnLoginNeeded is told when credentials that have worked cannot be renewed
	// until the user acts. The failure is also returned, as any other.
	OnLoginNeeded func(*hint.Error)
}

// ProfileName is the profile in effect, for messages.
func (o Options) ProfileName() string { return cmp.Or(o.selectedProfile(), "default") }

func (o Options) selectedProfile() string {
	return cmp.Or(o.Profile, os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE"))
}

// Load reads the configuration. It uses no network.
func Load(_ context.Context, options Options) (aws.Config, error) {
	loaded, err := load(options)
	if err != nil {
		return aws.Config{}, explainLoad(err)
	}
	return loaded, nil
}

func load(options Options) (aws.Config, error) {
	f, p, err := readProfile(options)
	if err != nil {
		return aws.Config{}, err
	}
	base, err := configure(f, p, options)
	if err != nil {
		return aws.Config{}, err
	}

	provider := &credentials{options: options, cacheDir: options.State.Sub("credentials")}
	forProviders := base.Copy()
	forProviders.Region = cmp.Or(base.Region, "us-east-1") // where STS's global endpoint is
	resolve := func(f *files, p profile) (source, error) {
		found, err := (&resolver{files: f, selected: p, config: forProviders, options: options, owner: provider}).resolve()
		found.identity = append(found.identity, aws.ToString(base.BaseEndpoint), os.Getenv("AWS_ENDPOINT_URL_STS"))
		return found, err
	}
	first, err := resolve(f, p)
	if err != nil {
		return aws.Config{}, err
	}
	provider.located = &first
	provider.fingerprint = first.digest
	provider.origin = describe(first, p, options)
	provider.locate = func() (source, error) {
		f, p, err := readProfile(options)
		if err != nil {
			return source{}, err
		}
		return resolve(f, p)
	}
	return provider.install(base), nil
}

func readProfile(options Options) (*files, profile, error) {
	f, err := readFiles()
	if err != nil {
		return nil, profile{}, err
	}
	if err := f.check(options.ProfileName()); err != nil {
		return nil, profile{}, err
	}
	if name := options.selectedProfile(); name != "" && !f.has(name) {
		return nil, profile{}, NoSuchProfile(name, f.profileNames())
	}
	return f, f.profile(options.ProfileName()), nil
}

// NoSuchProfile returns the error for a name that is not among the known profiles.
func NoSuchProfile(name string, known []string) error {
	return &hint.Error{
		Problem: fmt.Sprintf("there is no AWS profile %q", name),
		Hint: hint.DidYouMean(hint.Nearest(name, known)) +
			"Check --profile and AWS_PROFILE against the profiles in ~/.aws/config.",
	}
}

func explainLoad(err error) error {
	if known, ok := errors.AsType[*hint.Error](err); ok {
		return known
	}
	return &hint.Error{
		Problem: "cannot load the AWS configuration: " + err.Error(),
		Hint:    "Check ~/.aws/config and the AWS_* variables.",
		Err:     err,
	}
}
