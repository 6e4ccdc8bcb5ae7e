package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/wsdial"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// A Route is an endpoint, and an instance's address behind it.
type Route struct {
	EndpointID string
	Address    string
	origin     url.URL
}

var usableStates = []string{"create-complete", "update-in-progress", "update-failed", "update-complete"}

func describe(ctx context.Context, client *ec2.Client, id string) (types.Instance, error) {
	reply, err := client.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	if err != nil {
		return types.Instance{}, err
	}
	for _, reservation := range reply.Reservations {
		for _, instance := range reservation.Instances {
			if aws.ToString(instance.InstanceId) == id {
				return instance, nil
			}
		}
	}
	return types.Instance{}, &hint.Error{
		Problem: "EC2 does not know " + id,
		Hint:    "Check the region and the profile, as either may be wrong.",
		Err:     target.ErrNotFound,
	}
}

func stateOf(instance types.Instance) types.InstanceStateName {
	return cmp.Or(instance.State, &types.InstanceState{}).Name
}

func findRoute(ctx context.Context, client *ec2.Client, instance types.Instance) (Route, error) {
	address := cmp.Or(aws.ToString(instance.PrivateIpAddress), aws.ToString(instance.Ipv6Address))
	vpc := aws.ToString(instance.VpcId)
	if address == "" || vpc == "" {
		return Route{}, &hint.Error{
			Problem: fmt.Sprintf("%s is %s, and has no address in a VPC", aws.ToString(instance.InstanceId), stateOf(instance)),
			Hint:    "Choose another instance.",
			Err:     transport.ErrUnreachable,
		}
	}
	chosen, err := findEndpoint(ctx, client, vpc, aws.ToString(instance.SubnetId))
	if err != nil {
		return Route{}, err
	}
	origin, err := originOf(chosen, client.Options())
	return Route{EndpointID: aws.ToString(chosen.InstanceConnectEndpointId), Address: address, origin: origin}, err
}

// findEndpoint chooses as the AWS CLI does: the subnet's own endpoint, or else the VPC's first.
func findEndpoint(
	ctx context.Context, client *ec2.Client, vpc, subnet string,
) (*types.Ec2InstanceConnectEndpoint, error) {
	input := &ec2.DescribeInstanceConnectEndpointsInput{Filters: []types.Filter{
		{Name: new("state"), Values: usableStates},
		{Name: new("vpc-id"), Values: []string{vpc}},
	}}
	var first *types.Ec2InstanceConnectEndpoint
	nextToken := func(page *ec2.DescribeInstanceConnectEndpointsOutput) *string { return page.NextToken }
	paginator := ec2.NewDescribeInstanceConnectEndpointsPaginator(client, input)
	for page, err := range awsapi.Pages(ctx, paginator, nextToken) {
		if err != nil {
			return nil, err
		}
		for _, found := range page.InstanceConnectEndpoints {
			// In another VPC the same address is another machine.
			if aws.ToString(found.VpcId) != vpc {
				continue
			}
			if aws.ToString(found.SubnetId) == subnet {
				return &found, nil
			}
			first = cmp.Or(first, &found)
		}
	}
	if first == nil {
		return nil, &hint.Error{
			Problem: vpc + " has no Instance Connect Endpoint that is ready",
			Hint:    "Make one with `aws ec2 create-instance-connect-endpoint --subnet-id " + subnet + "`.",
			Err:     transport.ErrUnreachable,
		}
	}
	return first, nil
}

// originOf does without TLS only on loopback, and only if EC2 itself is reached without it.
func originOf(found *types.Ec2InstanceConnectEndpoint, options ec2.Options) (url.URL, error) {
	id := aws.ToString(found.InstanceConnectEndpointId)
	host := aws.ToString(found.DnsName)
	if options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled {
		host = aws.ToString(found.FipsDnsName)
		if host == "" {
			return url.URL{}, &hint.Error{
				Problem: "FIPS is on, but " + id + " has no FIPS name",
				Hint:    "Use the ssm transport, or turn use_fips_endpoint off.",
			}
		}
	}
	origin, err := url.Parse("wss://" + host)
	if err != nil || host == "" || origin.Host != host {
		return url.URL{}, &hint.Error{
			Problem: fmt.Sprintf("the name of %s, %q, is not a host's", id, host),
			Hint:    awsapi.HintNotAWS,
		}
	}
	if wsdial.IsLoopback(origin.Hostname()) && strings.HasPrefix(aws.ToString(options.BaseEndpoint), "http://") {
		origin.Scheme = "ws"
	}
	return *origin, nil
}
