package awsconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Origin says where credentials come from.
type Origin struct {
	Description string // such as "the keys in the environment"
	// Account is the number of their account, if the settings name it.
	Account string
	// FromEnvironment says that they are not those of any profile.
	FromEnvironment bool
	// Overrides is the profile that was selected, but that the environment wins over.
	Overrides string
	// Warning, if not nil, is about a setting that does not do what it seems to.
	Warning *hint.Error
	// Portal is where the user signs in, or nil if that is not SSO.
	Portal *ssologin.Portal
}

// OriginOf describes the credentials of a configuration from [Load], as they were then.
func OriginOf(config aws.Config) Origin {
	if loaded, ok := config.Credentials.(*credentials); ok {
		return loaded.origin
	}
	return Origin{}
}

// Fingerprint is a digest of all that selected the credentials of a configuration from [Load].
// It needs no network, and differs between accounts as far as settings can tell.
func Fingerprint(config aws.Config) string {
	if loaded, ok := config.Credentials.(*credentials); ok {
		return loaded.fingerprint()
	}
	return ""
}

func describe(from source, p profile, options Options) Origin {
	origin := Origin{Description: from.description, Portal: from.portal, FromEnvironment: from.fromEnvironment}
	origin.Account = from.account
	if role, err := arn.Parse(from.role); err == nil {
		origin.Account = role.AccountID
	}
	fips := p.text("use_fips_endpoint")
	switch {
	case from.fromEnvironment && options.selectedProfile() != "":
		origin.Overrides = p.name
		origin.Warning = &hint.Error{
			Problem: fmt.Sprintf("profile %s is selected, but the environment wins, as in the AWS CLI", p.name),
			Hint:    "Unset AWS_ACCESS_KEY_ID and AWS_WEB_IDENTITY_TOKEN_FILE, or pass --profile.",
			Flags:   "profile",
		}
	case !slices.Contains([]string{"", "true", "false", "0"}, strings.ToLower(fips)):
		origin.Warning = &hint.Error{
			Problem: fmt.Sprintf("AWS_USE_FIPS_ENDPOINT or use_fips_endpoint is %q, which does not turn FIPS on", fips),
			Hint:    "Write true or false.",
		}
	}
	return origin
}
