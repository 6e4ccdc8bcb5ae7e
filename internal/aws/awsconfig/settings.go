package awsconfig

import (
	"cmp"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
)

// configure returns all of the configuration but the credentials.
func configure(f *files, p profile, options Options) (aws.Config, error) {
	shared, err := sharedConfig(f, p)
	if err != nil {
		return aws.Config{}, err
	}
	client, err := netdial.NewHTTPClient(options.PostQuantum, options.State, p.caBundle())
	if err != nil {
		return aws.Config{}, err
	}
	return aws.Config{
		Region:           cmp.Or(options.Region, variablesRegion(), p.word("region")),
		BaseEndpoint:     awsapi.Optional(shared.BaseEndpoint),
		AppID:            p.text("sdk_ua_app_id"),
		RetryMaxAttempts: p.count("max_attempts"),
		Retryer:          awsapi.NewRetryer,
		HTTPClient:       client,
		Logger:           logging.Nop{},
		APIOptions:       []func(*middleware.Stack) error{awsapi.Check},
		// Each service's client looks here for its endpoint, FIPS and dual-stack.
		// An empty EnvConfig still looks up variables such as AWS_ENDPOINT_URL_SSM.
		ConfigSources: []any{config.EnvConfig{}, shared},
	}, nil
}

func variablesRegion() string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
}

// sharedConfig hands the SDK the settings that choose endpoints, from the profile and the environment both.
func sharedConfig(f *files, p profile) (config.SharedConfig, error) {
	shared := config.SharedConfig{
		IgnoreConfiguredEndpoints: aws.Bool(p.isOn("ignore_configured_endpoint_urls")),
		EC2IMDSEndpoint:           p.text("ec2_metadata_service_endpoint"),
		EC2IMDSv1Disabled:         aws.Bool(p.isOn("ec2_metadata_v1_disabled")),
	}
	mode := p.text("ec2_metadata_service_endpoint_mode")
	if mode == "" && p.isOn("imds_use_ipv6") {
		mode = "IPv6"
	}
	_ = shared.EC2IMDSEndpointMode.SetFromString(mode)
	if p.usesFIPS() {
		shared.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
	}
	if p.isOn("use_dualstack_endpoint") {
		shared.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
	}
	if *shared.IgnoreConfiguredEndpoints {
		return shared, nil
	}
	shared.BaseEndpoint = p.text("endpoint_url")
	services := f.services[p.reference("services", func(name string) bool { return f.services[name] != nil })]
	if len(services) == 0 || os.Getenv("AWS_ENDPOINT_URL") != "" {
		return shared, nil
	}
	shared.Services.ServiceValues = map[string]map[string]string{}
	for service := range services {
		if endpoint := services.nested(service).word("endpoint_url"); endpoint != "" {
			shared.Services.ServiceValues[service] = map[string]string{"endpoint_url": endpoint}
		}
	}
	// The SDK's clients pass over the services if the variable is set at all.
	return shared, refuseEmpty("AWS_ENDPOINT_URL", "services")
}
