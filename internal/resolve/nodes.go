package resolve

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// nodeCondition is a filter of Systems Manager's DescribeInstanceInformation.
type nodeCondition = ssmtypes.InstanceInformationStringFilter

func nodeFilter(key string, values ...string) nodeCondition {
	return nodeCondition{Key: &key, Values: values}
}

// nodes returns what Systems Manager knows of the machines whose agent has registered, in EC2 or outside it.
func (d directory) nodes(ctx context.Context, filters ...nodeCondition) ([]target.Target, error) {
	input := &ssm.DescribeInstanceInformationInput{Filters: filters, MaxResults: aws.Int32(50)}
	paginator := ssm.NewDescribeInstanceInformationPaginator(ssm.NewFromConfig(d.config), input)
	nextToken := func(page *ssm.DescribeInstanceInformationOutput) *string { return page.NextToken }
	var found []target.Target
	for page, err := range awsapi.Pages(ctx, paginator, nextToken) {
		if err != nil {
			return nil, err
		}
		for _, node := range page.InstanceInformationList {
			found = append(found, d.fromSSM(node))
		}
	}
	return found, nil
}

func (d directory) fromSSM(node ssmtypes.InstanceInformation) target.Target {
	agent := "offline"
	if node.PingStatus == ssmtypes.PingStatusOnline {
		agent = "online"
	}
	described := target.ByID(aws.ToString(node.InstanceId), d.scope)
	described.Name = cmp.Or(aws.ToString(node.Name), aws.ToString(node.ComputerName))
	described.LookedUp, described.Facts = true, target.Facts{
		Platform:   strings.ToLower(string(node.PlatformType)),
		PrivateIP:  aws.ToString(node.IPAddress),
		PrivateDNS: aws.ToString(node.ComputerName),
		Agent:      agent,
		Region:     d.config.Region,
		System:     strings.TrimSpace(aws.ToString(node.PlatformName) + " " + aws.ToString(node.PlatformVersion)),
	}
	return described
}

func (s Instances) nodeIDs(ctx context.Context, scope target.Scope, filters ...nodeCondition) (ids []string, _ error) {
	d, err := s.in(ctx, scope)
	if err != nil {
		return nil, err
	}
	nodes, err := d.nodes(ctx, filters...)
	for _, node := range nodes {
		ids = append(ids, node.ID)
	}
	return ids, err
}

// maxIDsInFilter is Systems Manager's limit.
const maxIDsInFilter = 100

// Online returns the ids whose agent is online.
func (s Instances) Online(ctx context.Context, scope target.Scope, ids []string) (online []string, _ error) {
	for batch := range slices.Chunk(ids, maxIDsInFilter) {
		found, err := s.nodeIDs(ctx, scope, nodeFilter("InstanceIds", batch...), nodeFilter("PingStatus", "Online"))
		if err != nil {
			return nil, awsapi.Explain(err)
		}
		online = append(online, found...)
	}
	return online, nil
}

// NodesWithTag returns the ids of the nodes that have a tag. Systems Manager filters on tags, but does not list them.
func (s Instances) NodesWithTag(ctx context.Context, scope target.Scope, key string) ([]string, error) {
	return s.nodeIDs(ctx, scope, nodeFilter("tag-key", key))
}

// AgentSystem returns the operating system that an instance's agent reports, or "" if it has never registered.
func (s Instances) AgentSystem(ctx context.Context, t target.Target) (string, error) {
	d, err := s.in(ctx, t.Scope)
	if err != nil {
		return "", err
	}
	nodes, err := d.nodes(ctx, nodeFilter("InstanceIds", t.ID))
	if err != nil || len(nodes) == 0 {
		return "", ignoreCode(err, "InvalidInstanceId")
	}
	return nodes[0].System, nil
}
