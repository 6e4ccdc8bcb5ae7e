package resolve

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
)

// EC2Endpoint resolves the endpoint of EC2. It is not beside the others in awsapi, since EC2's package adds seconds
// to the linking of every test that imports it.
func EC2Endpoint(ctx context.Context, config aws.Config) awsapi.ServiceEndpoint {
	options := ec2.NewFromConfig(config).Options()
	fips := options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled
	dualStack := options.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled
	resolved, err := options.EndpointResolverV2.ResolveEndpoint(ctx, ec2.EndpointParameters{
		Region: &options.Region, Endpoint: options.BaseEndpoint, UseFIPS: &fips, UseDualStack: &dualStack,
	})
	standard := options.BaseEndpoint == nil && !fips && !dualStack
	return awsapi.ServiceEndpoint{URL: resolved.URI, Err: err, Standard: standard, DualStack: dualStack}
}
