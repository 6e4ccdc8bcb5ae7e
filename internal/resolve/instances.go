package resolve

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/awsreply"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// Instances is the Catalog of EC2 instances and managed nodes.
type Instances struct {
	Configs awsconfig.Source
}

// Matches is described at [proxy.Directory.Matches].
func (s Instances) Matches(ctx context.Context, query target.Query) ([]target.Target, error) {
	if target.IsID(query.Name) {
		return []target.Target{target.ByID(query.Name, query.Scope)}, nil
	}
	config, err := s.Configs.Config(ctx, query.Scope)
	if err != nil {
		return nil, err
	}
	find := proxy.Directory{Config: config}.Matches
	switch query.Nodes {
	case target.NodesAlways:
		find = proxy.Directory{Config: config}.AllMatches
	case target.NodesNever:
		find = proxy.Directory{Config: config}.EC2Matches
	case target.NodesIfNoInstance:
	}
	instances, err := find(ctx, query.Name)
	return fromInstances(instances, query.Scope), err
}

// Describe looks a target up by its id.
func (s Instances) Describe(ctx context.Context, t target.Target) (target.Target, error) {
	config, err := s.Configs.Config(ctx, t.Scope)
	if err != nil {
		return t, err
	}
	instance, err := proxy.Directory{Config: config}.Describe(ctx, t.ID)
	if err != nil {
		return t, err
	}
	return fromInstance(instance, t.Scope), nil
}

// List sorts the targets by name.
func (s Instances) List(ctx context.Context, scope target.Scope) ([]target.Target, error) {
	config, err := s.Configs.Config(ctx, scope)
	if err != nil {
		return nil, err
	}
	instances, err := proxy.Directory{Config: config}.List(ctx)
	return fromInstances(instances, scope), err
}

// maxIDsInFilter is Systems Manager's limit.
const maxIDsInFilter = 100

// Online returns those of the ids whose agent has lately reported.
func (s Instances) Online(ctx context.Context, scope target.Scope, ids []string) ([]string, error) {
	config, err := s.Configs.Config(ctx, scope)
	if err != nil {
		return nil, err
	}
	var online []string
	for batch := range slices.Chunk(ids, maxIDsInFilter) {
		nodes, err := awsreply.Nodes(ctx, config,
			types.InstanceInformationStringFilter{Key: aws.String("InstanceIds"), Values: batch},
			types.InstanceInformationStringFilter{Key: aws.String("PingStatus"), Values: []string{"Online"}})
		if err != nil {
			return nil, proxy.Explain(err)
		}
		for _, node := range nodes {
			online = append(online, aws.ToString(node.InstanceId))
		}
	}
	return online, nil
}

func fromInstances(instances []proxy.Instance, scope target.Scope) []target.Target {
	var targets []target.Target
	for _, instance := range instances {
		targets = append(targets, fromInstance(instance, scope))
	}
	return targets
}

func fromInstance(instance proxy.Instance, scope target.Scope) target.Target {
	found := target.ByID(instance.ID, scope)
	found.Name = instance.Name
	found.Facts = &target.Facts{
		State:      instance.State,
		Platform:   instance.Platform,
		PrivateIP:  instance.PrivateIP,
		PrivateDNS: instance.PrivateDNS,
		AWSAccount: instance.Account,
		Tags:       instance.Tags,
		Agent:      instance.Agent,
		Region:     instance.Region,
		Zone:       instance.Zone,
		System:     instance.System,
		Type:       instance.Type,
		Image:      instance.Image,
		Launched:   instance.Launched,
	}
	return found
}
