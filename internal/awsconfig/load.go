// Package awsconfig loads the SDK's configuration, with a transport for corporate
// networks and with credentials that processes share.
package awsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/smithy-go/logging"

	"github.com/ssm-proxy/ssm-proxy/internal/state"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// Options override what the environment and the AWS files say.
type Options struct {
	Profile     string
	Region      string
	PostQuantum PostQuantum
	State       state.Dir

	// AskMFA gets a code from the user. If it is nil, nobody can be asked.
	AskMFA func(ctx context.Context, serial string) (string, error)

	// OnLoginNeeded is told when credentials that have worked cannot be renewed
	// until the user acts. The failure is also returned, as any other.
	OnLoginNeeded func(*proxy.Error)
}

// ProfileName is the profile in effect, for messages.
func (o Options) ProfileName() string {
	return cmp.Or(o.Profile, os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE"), "default")
}

// Load reads the configuration. It uses no network.
func Load(ctx context.Context, options Options) (aws.Config, error) {
	dialer := newTLSDialer(options.PostQuantum, options.State)
	provider := &credentials{options: options, cacheDir: options.State.Sub("credentials")}
	client := awshttp.NewBuildableClient().WithTransportOptions(dialer.install)

	settings := []loadOption{
		config.WithSharedConfigProfile(options.Profile),
		config.WithRegion(options.Region),
		config.WithHTTPClient(client),
		config.WithLogger(logging.Nop{}),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			// The AWS CLI's default; the SDK's is 15 minutes.
			o.Duration = cmp.Or(o.Duration, time.Hour)
			o.TokenProvider = func() (string, error) { return provider.askMFA(aws.ToString(o.SerialNumber)) }
		}),
	}
	provider.load = func(ctx context.Context) (aws.Config, error) {
		loaded, err := config.LoadDefaultConfig(ctx, settings...)
		if err != nil || loaded.BaseEndpoint == nil {
			return loaded, err
		}
		return config.LoadDefaultConfig(ctx, append(settings, withProviderEndpoint(loaded.BaseEndpoint))...)
	}
	loaded, err := provider.load(ctx)
	if err != nil {
		return aws.Config{}, explainLoad(err, options)
	}
	provider.loaded = &loaded

	// The SDK has put any CA bundle in its own copy of the transport.
	transport := loaded.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	dialer.config = transport.TLSClientConfig

	result := loaded.Copy()
	result.Credentials = provider
	result.APIOptions = append(result.APIOptions, provider.renewOnRejection)
	result.Retryer = proxy.NewRetryer
	// A plain client, unlike the SDK's, is not copied for each service, so all
	// calls share its connections.
	result.HTTPClient = &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return result, nil
}

func explainLoad(err error, options Options) error {
	if _, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		if _, role := errors.AsType[config.SharedConfigAssumeRoleError](err); !role {
			return &proxy.Error{
				Problem: fmt.Sprintf("there is no AWS profile %q", options.ProfileName()),
				Hint:    "Check --profile and AWS_PROFILE against the profiles in ~/.aws/config.",
			}
		}
	}
	return &proxy.Error{
		Problem: "cannot load the AWS configuration: " + err.Error(),
		Hint:    "Check ~/.aws/config, the AWS_* variables, and any file named by AWS_CA_BUNDLE or ca_bundle.",
		Err:     err,
	}
}
