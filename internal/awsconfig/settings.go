package awsconfig

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"

	"github.com/ssm-proxy/ssm-proxy/internal/awsreply"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// configure returns all of the configuration but the credentials and the HTTP client.
func configure(env config.EnvConfig, f *files, p profile, region string) aws.Config {
	shared := sharedConfig(f, p)
	result := aws.Config{
		Region:           cmp.Or(region, env.Region, shared.Region),
		AppID:            cmp.Or(env.AppID, shared.AppID),
		RetryMaxAttempts: cmp.Or(env.RetryMaxAttempts, shared.RetryMaxAttempts),
		Retryer:          proxy.NewRetryer,
		Logger:           logging.Nop{},
		APIOptions:       []func(*middleware.Stack) error{awsreply.Check},
		// Each service's client looks here for its endpoint, FIPS and dual-stack.
		ConfigSources: []any{env, shared},
	}
	if ignore, _, _ := config.GetIgnoreConfiguredEndpoints(context.Background(), result.ConfigSources); !ignore {
		result.BaseEndpoint = optional(cmp.Or(env.BaseEndpoint, shared.BaseEndpoint))
	}
	return result
}

// sharedConfig hands the SDK the settings that bear on our calls. A value that it
// would refuse in any other key is none of our business.
func sharedConfig(f *files, p profile) config.SharedConfig {
	shared := config.SharedConfig{
		Profile:                   p.name,
		Region:                    p.word("region"),
		AppID:                     p.word("sdk_ua_app_id"),
		BaseEndpoint:              p.word("endpoint_url"),
		IgnoreConfiguredEndpoints: aws.Bool(p.isTrue("ignore_configured_endpoint_urls")),
		EC2IMDSEndpoint:           p.word("ec2_metadata_service_endpoint"),
		EC2IMDSv1Disabled:         aws.Bool(p.isTrue("ec2_metadata_v1_disabled")),
	}
	shared.RetryMaxAttempts, _ = strconv.Atoi(p.word("max_attempts"))
	_ = shared.EC2IMDSEndpointMode.SetFromString(p.word("ec2_metadata_service_endpoint_mode"))
	if p.isTrue("use_fips_endpoint") {
		shared.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
	}
	if p.isTrue("use_dualstack_endpoint") {
		shared.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
	}
	services := f.services[p.reference("services", func(name string) bool { return f.services[name] != nil })]
	shared.Services.ServiceValues = map[string]map[string]string{}
	for service := range services {
		if endpoint := services.nested(service).word("endpoint_url"); endpoint != "" {
			shared.Services.ServiceValues[service] = map[string]string{"endpoint_url": endpoint}
		}
	}
	return shared
}

func (s settings) isTrue(key string) bool { return strings.EqualFold(s.word(key), "true") }

// directClient never uses a proxy, from whose side the metadata service is another machine's.
func directClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.Proxy = nil })
}
