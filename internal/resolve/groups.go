package resolve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// GroupPrefix begins the name of an Auto Scaling group.
const GroupPrefix = "asg:"

const (
	// groupTag is on each member of a group, in service or not. Only AWS can set it.
	groupTag           = "aws:autoscaling:groupName"
	maxGroupNameLength = 255
)

// Groups is the Source of asg:NAME, which stands for the members that are in service.
type Groups struct {
	Configs awsapi.Source
}

// A Group is the membership of an Auto Scaling group.
type Group struct {
	InService []string // instance ids
	States    []string // each member's lifecycle state
}

// Find returns the group with a name, or nil if there is none.
func (s Groups) Find(ctx context.Context, scope target.Scope, name string) (*Group, error) {
	config, err := configIn(ctx, s.Configs, scope)
	if err != nil {
		return nil, err
	}
	input := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}}
	reply, err := autoscaling.NewFromConfig(config).DescribeAutoScalingGroups(ctx, input)
	if err != nil || len(reply.AutoScalingGroups) == 0 {
		return nil, err
	}
	var group Group
	for _, member := range reply.AutoScalingGroups[0].Instances {
		group.States = append(group.States, string(member.LifecycleState))
		if member.LifecycleState == asgtypes.LifecycleStateInService {
			group.InService = append(group.InService, aws.ToString(member.InstanceId))
		}
	}
	return &group, nil
}

// Matches asks Auto Scaling which members are in service, and EC2 for their facts.
func (s Groups) Matches(ctx context.Context, query target.Query) ([]target.Target, error) {
	name := query.Name[len(GroupPrefix):]
	if name == "" || utf8.RuneCountInString(name) > maxGroupNameLength {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("a group's name has 1 to %d characters", maxGroupNameLength),
			Hint:    "Write asg:NAME.",
		}
	}
	group, err := s.Find(ctx, query.Scope, name)
	switch {
	case err != nil:
		return nil, err
	case group == nil:
		return nil, &MissingError{Problem: fmt.Sprintf("there is no Auto Scaling group %q", name), Hint: hintExactName}
	}

	if len(group.InService) == 0 {
		return nil, errNoneInService(name, group)
	}
	members, err := s.describe(ctx, name, group.InService, query.Scope)
	if err == nil && len(members) == 0 {
		return nil, &MissingError{
			Problem: fmt.Sprintf("the instances of the Auto Scaling group %q have been terminated", name),
			Hint:    "Wait until the group has replaced them.",
			Exists:  true,
		}
	}
	return members, err
}

// describe returns the members with their facts, less those that have been terminated.
func (s Groups) describe(ctx context.Context, name string, ids []string, scope target.Scope) ([]target.Target, error) {
	tagged, err := s.withTag(ctx, name, scope)
	if err != nil {
		return nil, err
	}
	var members []target.Target
	for _, id := range ids {
		if i := slices.IndexFunc(tagged, func(t target.Target) bool { return t.ID == id }); i >= 0 {
			members = append(members, tagged[i])
			continue
		}
		// A new member's tag can take a while to show.
		member, err := Instances(s).Describe(ctx, target.ByID(id, scope))
		if errors.Is(err, target.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	return members, nil
}

// withTag returns the instances that have a group's tag. Groups may differ in case alone.
func (s Groups) withTag(ctx context.Context, name string, scope target.Scope) ([]target.Target, error) {
	found, err := Instances(s).Matches(ctx, target.Query{Name: groupTag + "=" + name, Scope: scope})
	if errors.Is(err, target.ErrNotFound) {
		return nil, nil
	}
	return slices.DeleteFunc(found, func(t target.Target) bool { return t.Tags[groupTag] != name }), err
}

func errNoneInService(name string, group *Group) error {
	counts := map[string]int{}
	for _, state := range group.States {
		counts[state]++
	}
	var states []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		states = append(states, fmt.Sprintf("%d %s", counts[state], state))
	}
	if len(states) == 0 {
		return &MissingError{
			Problem: fmt.Sprintf("the Auto Scaling group %q is empty", name),
			Hint:    "Check its desired capacity and its activity history.",
			Exists:  true,
		}
	}
	return &MissingError{
		Problem: fmt.Sprintf("the Auto Scaling group %q has no instance in service (%s)",
			name, strings.Join(states, ", ")),
		Hint:   "Wait for one, or use an instance's id.",
		Exists: true,
	}
}
