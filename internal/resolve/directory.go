package resolve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A directory finds the instances and nodes of one scope. It caches nothing, and never returns a terminated instance.
type directory struct {
	config aws.Config
	scope  target.Scope
}

// list returns every instance and node, sorted by name. If only one of EC2 and
// Systems Manager answers, it returns what that one knows along with the error.
func (d directory) list(ctx context.Context) ([]target.Target, error) {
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

// describe looks an id up: with EC2 for an instance, with Systems Manager for a node.
func (d directory) describe(ctx context.Context, id string) (target.Target, error) {
	var found []target.Target
	var err error
	switch {
	case !target.IsID(id):
	case strings.HasPrefix(id, "mi-"):
		found, err = d.nodes(ctx, nodeFilter("InstanceIds", id))
	default:
		found, err = d.instances(ctx, instanceFilter("instance-id", id))
	}
	if err != nil {
		return target.Target{}, awsapi.Explain(err)
	}
	if len(found) == 0 {
		return target.Target{}, errNoMatch(id)
	}
	return found[0], nil
}

func instanceFilter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

func nodeFilter(key string, values ...string) ssmtypes.InstanceInformationStringFilter {
	return ssmtypes.InstanceInformationStringFilter{Key: &key, Values: values}
}

func (d directory) instances(ctx context.Context, filters ...ec2types.Filter) ([]target.Target, error) {
	alive := instanceFilter("instance-state-name", "pending", "running", "stopping", "stopped")
	input := &ec2.DescribeInstancesInput{Filters: append(slices.Clip(filters), alive), MaxResults: aws.Int32(1000)}
	var found []target.Target
	for page, err := range awsapi.InstancePages(ctx, d.config, input) {
		if err != nil {
			return nil, err
		}
		for _, reservation := range page.Reservations {
			for _, described := range reservation.Instances {
				found = append(found, d.fromEC2(described, aws.ToString(reservation.OwnerId)))
			}
		}
	}
	return found, nil
}

func (d directory) fromEC2(described ec2types.Instance, account string) target.Target {
	instance := target.ByID(aws.ToString(described.InstanceId), d.scope)
	instance.LookedUp, instance.Facts = true, target.Facts{
		Platform:   cmp.Or(strings.ToLower(string(described.Platform)), "linux"),
		PrivateIP:  aws.ToString(described.PrivateIpAddress),
		PrivateDNS: aws.ToString(described.PrivateDnsName),
		Account:    account,
		Tags:       map[string]string{},
		Region:     d.config.Region,
		System:     aws.ToString(described.PlatformDetails),
		Type:       string(described.InstanceType),
		Image:      aws.ToString(described.ImageId),
		Launched:   aws.ToTime(described.LaunchTime),
	}
	if described.Placement != nil {
		instance.Zone = aws.ToString(described.Placement.AvailabilityZone)
	}
	if strings.HasSuffix(string(described.Architecture), "_mac") {
		instance.Platform = "macos"
	}
	if described.State != nil {
		instance.State = string(described.State.Name)
	}
	for _, tag := range described.Tags {
		instance.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	instance.Name = instance.Tags["Name"]
	return instance
}

func (d directory) nodes(ctx context.Context, filters ...ssmtypes.InstanceInformationStringFilter) ([]target.Target, error) {
	nodes, err := awsapi.Nodes(ctx, d.config, filters...)
	var found []target.Target
	for _, node := range nodes {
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
		found = append(found, described)
	}
	return found, err
}

func errNoMatch(name string) *hint.Error {
	return &hint.Error{
		Problem: fmt.Sprintf("no instance matches %q", name),
		Hint:    "Check the region and the profile, as either may be wrong.",
		Err:     target.ErrNotFound,
	}
}
