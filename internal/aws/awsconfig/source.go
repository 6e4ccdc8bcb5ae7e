package awsconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdkcredentials "github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
)

// source is where credentials come from.
type source struct {
	provider    aws.CredentialsProvider
	description string
	// fromEnvironment is set if the environment has won over the profile.
	fromEnvironment bool
	portal          *ssologin.Portal // where the user signs in, if that is SSO
	account         string           // if that is SSO

	identity []string // all that selects the identity, for the cache
	sharing  sharing

	// The last role in the chain, if any, and its session's name if that is settled.
	role, sessionName string
	borrowsName       bool // from Options.SessionName
}

// resolver picks the source that the AWS CLI would, and builds it from the SDK's
// providers. It uses no network.
type resolver struct {
	files    *files
	selected profile
	config   aws.Config // for the providers' own calls
	options  Options
	owner    *credentials // what the source is for
}

// errNoSource means that one place has no credentials, so the next is to be tried.
var errNoSource = errors.New("it has no credentials")

func (r *resolver) resolve() (source, error) {
	p := r.selected
	// A profile that is named outright overrides the environment; AWS_PROFILE does not.
	withEnvironment := r.options.Profile == ""
	if withEnvironment && os.Getenv("AWS_ACCESS_KEY_ID") != "" {
		return environmentKeys()
	}
	if p.assumesRole() {
		return r.assumedRole(p, nil)
	}
	return r.ownOrAmbient(p, withEnvironment)
}

func (r *resolver) ownOrAmbient(p profile, withEnvironment bool) (source, error) {
	found, err := r.own(p, withEnvironment)
	if errors.Is(err, errNoSource) {
		return r.ambient(withEnvironment)
	}
	return found, err
}

// own finds the credentials that a profile has without assuming a role from others.
func (r *resolver) own(p profile, withEnvironment bool) (source, error) {
	if found, err := r.webIdentity(p, withEnvironment); !errors.Is(err, errNoSource) {
		return found, err
	}
	switch {
	case p.word("sso_account_id") != "" || p.word("sso_role_name") != "":
		return r.singleSignOn(p)
	case p.inCredentials.word("aws_access_key_id") != "":
		return fileKeys(p.inCredentials, p.name, r.files.credentialsPath)
	case p.word("login_session") != "":
		return r.consoleLogin(p), nil
	case p.settings["credential_process"] != "":
		line := p.settings["credential_process"]
		return source{
			provider:    helper{line, r.options.DetachHelper},
			description: "the credential_process of profile " + p.name,
			identity:    []string{line},
			sharing:     whileWaiting,
		}, nil
	case p.inConfig.word("aws_access_key_id") != "":
		return fileKeys(p.inConfig, p.name, r.files.configPath)
	}
	return source{}, errNoSource
}

func keys(description, id, secret, token string) (source, error) {
	if id == "" || secret == "" {
		return source{}, fmt.Errorf("%s lack an access key id or a secret access key", description)
	}
	return source{
		provider:    sdkcredentials.NewStaticCredentialsProvider(id, secret, token),
		description: description,
		identity:    []string{id},
	}, nil
}

func fileKeys(s settings, name, path string) (source, error) {
	return keys(fmt.Sprintf("the keys of profile %s in %s", name, path),
		s.word("aws_access_key_id"), s.word("aws_secret_access_key"),
		cmp.Or(s.word("aws_security_token"), s.word("aws_session_token")))
}

func environmentKeys() (source, error) {
	found, err := keys("the keys in the environment",
		cmp.Or(os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_ACCESS_KEY")),
		cmp.Or(os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SECRET_KEY")),
		cmp.Or(os.Getenv("AWS_SECURITY_TOKEN"), os.Getenv("AWS_SESSION_TOKEN")))
	found.fromEnvironment = true
	return found, err
}
