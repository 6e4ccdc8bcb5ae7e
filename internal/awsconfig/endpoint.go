package awsconfig

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

type loadOption = func(*config.LoadOptions) error

// withProviderEndpoint sends the credential providers' calls to AWS_ENDPOINT_URL or
// the profile's endpoint_url. The SDK builds their clients before it reads those
// settings, so they would go to the public endpoints.
func withProviderEndpoint(endpoint *string) loadOption {
	redirectSTS := func(client *sts.Client) *sts.Client {
		return sts.New(client.Options(), func(o *sts.Options) { o.BaseEndpoint = cmp.Or(o.BaseEndpoint, endpoint) })
	}
	return func(load *config.LoadOptions) error {
		others := load.AssumeRoleCredentialOptions
		load.AssumeRoleCredentialOptions = func(o *stscreds.AssumeRoleOptions) {
			others(o)
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = redirectSTS(client)
			}
		}
		load.WebIdentityRoleCredentialOptions = func(o *stscreds.WebIdentityRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = redirectSTS(client)
			}
		}
		load.SSOProviderOptions = func(o *ssocreds.Options) {
			if client, ok := o.Client.(*sso.Client); ok {
				o.Client = sso.New(client.Options(), func(o *sso.Options) { o.BaseEndpoint = cmp.Or(o.BaseEndpoint, endpoint) })
			}
		}
		load.SSOTokenProviderOptions = func(o *ssocreds.SSOTokenProviderOptions) {
			if client, ok := o.Client.(*ssooidc.Client); ok {
				o.Client = ssooidc.New(client.Options(), func(o *ssooidc.Options) { o.BaseEndpoint = cmp.Or(o.BaseEndpoint, endpoint) })
			}
		}
		return nil
	}
}
