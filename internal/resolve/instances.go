package resolve

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Instances is the Catalog of EC2 instances and managed nodes.
type Instances struct {
	Configs awsapi.Source
}

func (s Instances) in(ctx context.Context, scope target.Scope) (directory, error) {
	config, err := s.Configs.Config(ctx, scope)
	if err == nil && config.Region == "" {
		err = target.NoRegion()
	}
	return directory{awsapi.WithRetryer(config), scope}, err
}

// Matches needs no call for an id, which then has no facts.
func (s Instances) Matches(ctx context.Context, query target.Query) ([]target.Target, error) {
	if target.IsID(query.Name) {
		return []target.Target{target.ByID(query.Name, query.Scope)}, nil
	}
	if err := checkName(query.Name); err != nil {
		return nil, err
	}
	d, err := s.in(ctx, query.Scope)
	if err != nil {
		return nil, err
	}
	return d.search(ctx, query.Name, query.Nodes)
}

// Describe looks a target up by its id.
func (s Instances) Describe(ctx context.Context, t target.Target) (target.Target, error) {
	d, err := s.in(ctx, t.Scope)
	if err != nil {
		return t, err
	}
	found, err := d.describe(ctx, t.ID)
	if err != nil {
		return t, err
	}
	return found, nil
}

// List sorts the targets by name.
func (s Instances) List(ctx context.Context, scope target.Scope) ([]target.Target, error) {
	d, err := s.in(ctx, scope)
	if err != nil {
		return nil, err
	}
	return d.list(ctx)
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
		nodes, err := awsapi.Nodes(ctx, config,
			types.InstanceInformationStringFilter{Key: aws.String("InstanceIds"), Values: batch},
			types.InstanceInformationStringFilter{Key: aws.String("PingStatus"), Values: []string{"Online"}})
		if err != nil {
			return nil, awsapi.Explain(err)
		}
		for _, node := range nodes {
			online = append(online, aws.ToString(node.InstanceId))
		}
	}
	return online, nil
}
