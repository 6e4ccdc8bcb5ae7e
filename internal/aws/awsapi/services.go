package awsapi

import (
	"context"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2instanceconnect"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

// A ServiceEndpoint is where the SDK would call a service. Its URL is empty if there is an error.
type ServiceEndpoint struct {
	URL url.URL
	Err error
	// Standard says that no setting has changed it.
	Standard  bool
	DualStack bool
}

// SSMEndpoint resolves the endpoint of Systems Manager.
func SSMEndpoint(ctx context.Context, config aws.Config) ServiceEndpoint {
	options := ssm.NewFromConfig(config).Options()
	fips := options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled
	dualStack := options.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled
	resolved, err := options.EndpointResolverV2.ResolveEndpoint(ctx, ssm.EndpointParameters{
		Region: &options.Region, Endpoint: options.BaseEndpoint, UseFIPS: &fips, UseDualStack: &dualStack,
	})
	return ServiceEndpoint{resolved.URI, err, options.BaseEndpoint == nil && !fips && !dualStack, dualStack}
}

// InstanceConnectEndpoint resolves the endpoint of Instance Connect's API, to which keys are pushed.
func InstanceConnectEndpoint(ctx context.Context, config aws.Config, mayBeDualStack bool) ServiceEndpoint {
	options := ec2instanceconnect.NewFromConfig(config).Options()
	fips := options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled
	dualStack := mayBeDualStack && options.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled
	resolved, err := options.EndpointResolverV2.ResolveEndpoint(ctx, ec2instanceconnect.EndpointParameters{
		Region: &options.Region, Endpoint: options.BaseEndpoint, UseFIPS: &fips, UseDualStack: &dualStack,
	})
	return ServiceEndpoint{resolved.URI, err, options.BaseEndpoint == nil && !fips && !dualStack, dualStack}
}
