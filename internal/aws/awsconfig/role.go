package awsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

// roleDuration is the AWS CLI's default; the SDK's is 15 minutes.
const roleDuration = time.Hour

func (p profile) assumesRole() bool {
	return p.word("role_arn") != "" && p.settings["web_identity_token_file"] == ""
}

func (p profile) hasKeys() bool { return p.word("aws_access_key_id") != "" }

// assumedRole is given the profiles that have led to p.
func (r *resolver) assumedRole(p profile, path []string) (source, error) {
	base, err := r.baseOf(p, append(path, p.name))
	if err != nil {
		return source{}, err
	}
	role := p.word("role_arn")
	externalID := p.word("external_id")
	serial := p.word("mfa_serial")
	name := cmp.Or(p.word("role_session_name"), r.options.SessionName, base.sessionName)
	seconds, _ := strconv.Atoi(p.word("duration_seconds"))

	config := r.config.Copy()
	config.Credentials = aws.NewCredentialsCache(base.provider)
	client := sts.NewFromConfig(config)
	assume := func(ctx context.Context) (aws.Credentials, error) {
		// The base goes first, so that it fails once, and so that it may settle the name.
		if _, err := config.Credentials.Retrieve(ctx); err != nil {
			return aws.Credentials{}, err
		}
		name := name
		if name == "" {
			name = r.owner.naming.settle(func() string { return personBehind(ctx, client) })
		}
		return stscreds.NewAssumeRoleProvider(client, role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = name
			o.Duration = cmp.Or(time.Duration(seconds)*time.Second, roleDuration)
			o.ExternalID = awsapi.Optional(externalID)
			o.SerialNumber = awsapi.Optional(serial)
			o.TokenProvider = func() (string, error) { return r.owner.askMFA(serial) }
		}).Retrieve(ctx)
	}
	return source{
		provider:    aws.CredentialsProviderFunc(assume),
		description: fmt.Sprintf("the role of profile %s, assumed with %s", p.name, base.description),
		portal:      base.portal,
		identity:    append(base.identity, role, p.word("role_session_name"), externalID, serial),
		sharing:     untilExpiry, // the role's ARN fixes the account, whatever the base does
		role:        role,
		sessionName: name,
		borrowsName: r.options.SessionName != "" && p.word("role_session_name") == "",
	}, nil
}

// baseOf finds the credentials with which a profile's role is assumed.
func (r *resolver) baseOf(p profile, path []string) (source, error) {
	name := p.reference("source_profile", r.files.has)
	named := p.word("credential_source")
	switch {
	case name != "" && named != "":
		return source{}, fmt.Errorf("profile %q has both source_profile and credential_source", p.name)
	case named != "":
		return r.namedSource(named)
	case name == "":
		return r.ownOrAmbient(p, false) // as the SDKs do; the AWS CLI refuses
	case !r.files.has(name):
		return source{}, fmt.Errorf("profile %q has the source_profile %q, which does not exist", p.name, name)
	}
	base := r.files.profile(name)
	if base.assumesRole() && !base.hasKeys() && name != p.name {
		if slices.Contains(path, name) {
			return source{}, fmt.Errorf("the source_profile of %q leads back to %q", p.name, name)
		}
		return r.assumedRole(base, path)
	}
	found, err := r.own(base, false)
	if err != nil {
		return source{}, fmt.Errorf("the source profile %q: %w", name, err)
	}
	return found, nil
}

func (r *resolver) namedSource(name string) (source, error) {
	switch name {
	case "Environment":
		return environmentKeys()
	case "Ec2InstanceMetadata":
		return r.instanceRole(), nil
	case "EcsContainer":
		found, err := r.containerRole()
		if errors.Is(err, errNoSource) {
			err = errors.New("credential_source is EcsContainer, but no AWS_CONTAINER_CREDENTIALS_ variable is set")
		}
		return found, err
	}
	return source{}, fmt.Errorf("credential_source is %q, not Environment, Ec2InstanceMetadata or EcsContainer", name)
}

func (r *resolver) webIdentity(p profile, withEnvironment bool) (source, error) {
	variable := func(name string) string {
		if !withEnvironment {
			return ""
		}
		return os.Getenv(name)
	}
	tokenFile := cmp.Or(variable("AWS_WEB_IDENTITY_TOKEN_FILE"), p.path("web_identity_token_file"))
	role := cmp.Or(variable("AWS_ROLE_ARN"), p.word("role_arn"))
	switch {
	case tokenFile == "":
		return source{}, errNoSource
	case role == "":
		return source{}, errors.New("a web identity token is set, but neither role_arn nor AWS_ROLE_ARN")
	case withEnvironment:
		// The AWS CLI would go on to the next source, which may be of another account.
		if err := refuseEmpty("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file"); err != nil {
			return source{}, err
		}
	}
	given := cmp.Or(variable("AWS_ROLE_SESSION_NAME"), p.word("role_session_name"))
	name := cmp.Or(given, r.options.SessionName)
	subject := subjectOf(identityTokenFile(tokenFile))
	assume := func(ctx context.Context) (aws.Credentials, error) {
		name := name
		if name == "" {
			name = r.owner.naming.settle(func() string { return subject })
		}
		named := func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = name }
		token := identityTokenFile(tokenFile)
		return stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(r.config), role, token, named).Retrieve(ctx)
	}
	return source{
		provider:        aws.CredentialsProviderFunc(assume),
		description:     "the web identity token in " + tokenFile,
		fromEnvironment: variable("AWS_WEB_IDENTITY_TOKEN_FILE") != "",
		identity:        []string{tokenFile, subject, role, given},
		sharing:         untilExpiry,
		role:            role,
		sessionName:     name,
		borrowsName:     name != given,
	}, nil
}

// identityTokenFile is read for each use, since its owner rotates the token.
type identityTokenFile string

func (f identityTokenFile) GetIdentityToken() ([]byte, error) {
	return bounded.ReadFile(string(f), awsapi.MaxTokenSize)
}

// assumeRole returns a configuration like base, which came from [Load], that acts
// as a session of role. Its credentials are renewed when they expire or are rejected.
func assumeRole(base aws.Config, role, externalID, sessionName string) aws.Config {
	provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(base), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = fitSessionName(sessionName)
		o.Duration = roleDuration
		o.ExternalID = awsapi.Optional(externalID)
	})
	assumed := &credentials{locate: func() (source, error) { return source{provider: provider}, nil }}
	return assumed.install(base)
}
