package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Instances is the Catalog of EC2 instances and managed nodes.
type Instances struct {
	Configs awsapi.Source
}

// A directory finds the instances and nodes of one scope. It caches nothing.
type directory struct {
	config aws.Config
	scope  target.Scope
}

func (s Instances) in(ctx context.Context, scope target.Scope) (directory, error) {
	config, err := configIn(ctx, s.Configs, scope)
	return directory{config, scope}, err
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

// Describe looks an id up: with EC2 for an instance, with Systems Manager for a node.
func (s Instances) Describe(ctx context.Context, t target.Target) (target.Target, error) {
	d, err := s.in(ctx, t.Scope)
	if err != nil {
		return t, err
	}
	var found []target.Target
	switch {
	case !target.IsID(t.ID):
	case strings.HasPrefix(t.ID, "mi-"):
		found, err = d.nodes(ctx, nodeFilter("InstanceIds", t.ID))
	default:
		found, err = d.instance(ctx, t.ID)
	}
	if err != nil {
		return t, awsapi.Explain(err)
	}
	if len(found) == 0 {
		return t, errNoMatch(t.ID)
	}
	return found[0], nil
}

// List returns every instance and node, sorted by name. If only one of EC2 and
// Systems Manager answers, it returns what that one knows along with the error.
func (s Instances) List(ctx context.Context, scope target.Scope) ([]target.Target, error) {
	d, err := s.in(ctx, scope)
	if err != nil {
		return nil, err
	}
	var nodes []target.Target
	nodesDone := make(chan error)
	go func() {
		var err error
		nodes, err = d.nodes(ctx)
		nodesDone <- err
	}()
	instances, ec2Err := d.instances(ctx)
	ssmErr := <-nodesDone

	managed := map[string]target.Target{}
	for _, node := range nodes {
		managed[node.ID] = node
	}
	for i, instance := range instances {
		if ssmErr == nil {
			instances[i].Agent = cmp.Or(managed[instance.ID].Agent, "unregistered")
			instances[i].System = cmp.Or(managed[instance.ID].System, instance.System)
		}
	}
	for _, node := range nodes {
		if ec2Err != nil || strings.HasPrefix(node.ID, "mi-") {
			instances = append(instances, node)
		}
	}
	slices.SortFunc(instances, func(a, b target.Target) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), cmp.Compare(a.ID, b.ID))
	})
	if err := cmp.Or(ec2Err, ssmErr); err != nil {
		return instances, awsapi.Explain(err)
	}
	return instances, nil
}

// Running returns the running instances that pass a filter, and perhaps some more.
func (s Instances) Running(ctx context.Context, scope target.Scope, filter Filter) ([]target.Target, error) {
	var found []target.Target
	onlyNodes := filter.IDs != nil
	for _, id := range filter.IDs {
		wanted := target.ByID(id, scope)
		if wanted.Kind != target.Node {
			onlyNodes = false
			continue
		}
		node, err := s.Describe(ctx, wanted)
		if err == nil {
			found = append(found, node)
		} else if !errors.Is(err, target.ErrNotFound) {
			return nil, err
		}
	}
	if onlyNodes {
		return found, nil
	}
	d, err := s.in(ctx, scope)
	if err != nil {
		return nil, err
	}
	instances, err := d.describeInstances(ctx, filter.forEC2())
	return append(found, instances...), err
}

func errNoMatch(name string) *hint.Error {
	return &hint.Error{
		Problem: fmt.Sprintf("no instance matches %q", name),
		Hint:    "Check the region and the profile, as either may be wrong.",
		Err:     target.ErrNotFound,
	}
}
