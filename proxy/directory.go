package proxy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/awsreply"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Instance is an EC2 instance, or a node outside EC2 that Systems Manager manages.
// What is not known is empty.
type Instance struct {
	ID         string
	Name       string
	State      string // as EC2 names it, such as "running"
	Platform   string // "linux", "windows" or "macos"
	PrivateIP  string
	PrivateDNS string
	Account    string
	Tags       map[string]string // of EC2 instances only
	// Agent is "online", "offline" or "unregistered", and up to 5 minutes old.
	Agent string

	Region string
	Zone   string
	// System is what Systems Manager calls it, such as "Ubuntu 24.04". Where only EC2 was asked,
	// it may be no more than "Linux/UNIX".
	System   string
	Type     string // such as "t3.micro"
	Image    string // the AMI's id
	Launched time.Time
}

// A Directory finds the instances of one account and region. It caches nothing,
// and never returns a terminated instance. Its errors are of type [*Error].
type Directory struct {
	Config aws.Config
}

// List returns every instance and node, sorted by name. If only one of EC2 and
// Systems Manager answers, it returns what that one knows along with the error.
func (d Directory) List(ctx context.Context) ([]Instance, error) {
	if d.Config.Region == "" {
		return nil, errNoRegion()
	}
	var nodes []Instance
	nodesDone := make(chan error)
	go func() {
		var err error
		nodes, err = d.nodes(ctx)
		nodesDone <- err
	}()
	instances, ec2Err := d.instances(ctx)
	ssmErr := <-nodesDone

	managed := map[string]Instance{}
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
	slices.SortFunc(instances, func(a, b Instance) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), cmp.Compare(a.ID, b.ID))
	})
	if err := cmp.Or(ec2Err, ssmErr); err != nil {
		return instances, Explain(err)
	}
	return instances, nil
}

// Describe looks an id up: with EC2 for an instance, with Systems Manager for a node.
func (d Directory) Describe(ctx context.Context, id string) (Instance, error) {
	if d.Config.Region == "" {
		return Instance{}, errNoRegion()
	}
	var found []Instance
	var err error
	switch {
	case !target.IsID(id):
	case strings.HasPrefix(id, "mi-"):
		found, err = d.nodes(ctx, nodeFilter("InstanceIds", id))
	default:
		found, err = d.instances(ctx, instanceFilter("instance-id", id))
	}
	if err != nil {
		return Instance{}, Explain(err)
	}
	if len(found) == 0 {
		return Instance{}, errNoMatch(id)
	}
	return found[0], nil
}

func instanceFilter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

func nodeFilter(key string, values ...string) ssmtypes.InstanceInformationStringFilter {
	return ssmtypes.InstanceInformationStringFilter{Key: &key, Values: values}
}

func (d Directory) instances(ctx context.Context, filters ...ec2types.Filter) ([]Instance, error) {
	alive := instanceFilter("instance-state-name", "pending", "running", "stopping", "stopped")
	input := &ec2.DescribeInstancesInput{Filters: append(slices.Clip(filters), alive), MaxResults: aws.Int32(1000)}
	var found []Instance
	for page, err := range awsreply.InstancePages(ctx, withRetryer(d.Config), input) {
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

func (d Directory) fromEC2(described ec2types.Instance, account string) Instance {
	instance := Instance{
		ID:         aws.ToString(described.InstanceId),
		Platform:   cmp.Or(strings.ToLower(string(described.Platform)), "linux"),
		PrivateIP:  aws.ToString(described.PrivateIpAddress),
		PrivateDNS: aws.ToString(described.PrivateDnsName),
		Account:    account,
		Tags:       map[string]string{},
		Region:     d.Config.Region,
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

func (d Directory) nodes(ctx context.Context, filters ...ssmtypes.InstanceInformationStringFilter) ([]Instance, error) {
	nodes, err := awsreply.Nodes(ctx, withRetryer(d.Config), filters...)
	var found []Instance
	for _, node := range nodes {
		agent := "offline"
		if node.PingStatus == ssmtypes.PingStatusOnline {
			agent = "online"
		}
		found = append(found, Instance{
			ID:         aws.ToString(node.InstanceId),
			Name:       cmp.Or(aws.ToString(node.Name), aws.ToString(node.ComputerName)),
			Platform:   strings.ToLower(string(node.PlatformType)),
			PrivateIP:  aws.ToString(node.IPAddress),
			PrivateDNS: aws.ToString(node.ComputerName),
			Agent:      agent,
			Region:     d.Config.Region,
			System:     strings.TrimSpace(aws.ToString(node.PlatformName) + " " + aws.ToString(node.PlatformVersion)),
		})
	}
	return found, err
}

func errNoMatch(name string) *Error {
	return &Error{
		Problem: fmt.Sprintf("no instance matches %q", name),
		Hint:    "Check the region and the profile, as either may be wrong.",
		Err:     ErrNotFound,
	}
}
