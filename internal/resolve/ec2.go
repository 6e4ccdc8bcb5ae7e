package resolve

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func instanceFilter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

// instances returns the instances that pass the filters, and have not been terminated.
func (d directory) instances(ctx context.Context, filters ...ec2types.Filter) ([]target.Target, error) {
	return d.describeInstances(ctx, append(slices.Clip(filters), alive()))
}

func alive() ec2types.Filter {
	return instanceFilter("instance-state-name", "pending", "running", "stopping", "stopped")
}

// instance takes one call, where a filter on the id may take several pages.
func (d directory) instance(ctx context.Context, id string) ([]target.Target, error) {
	found, err := d.describe(ctx,
		&ec2.DescribeInstancesInput{InstanceIds: []string{id}, Filters: []ec2types.Filter{alive()}})
	if strings.HasPrefix(awsapi.ErrorCode(err), "InvalidInstanceID.") {
		return nil, nil
	}
	return found, err
}

func (d directory) describeInstances(ctx context.Context, filters []ec2types.Filter) ([]target.Target, error) {
	return d.describe(ctx, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)})
}

func (d directory) describe(ctx context.Context, input *ec2.DescribeInstancesInput) ([]target.Target, error) {
	paginator := ec2.NewDescribeInstancesPaginator(ec2.NewFromConfig(d.config), input)
	nextToken := func(page *ec2.DescribeInstancesOutput) *string { return page.NextToken }
	var found []target.Target
	for page, err := range awsapi.Pages(ctx, paginator, nextToken) {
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

// A Filter asks for instances that satisfy every part.
type Filter struct {
	IDs []string
	// Tags has a pattern for each key, in which only * is special.
	Tags map[string]string
}

// These are EC2's limits on the values of a request's filters.
const (
	maxFilterValues = 200
	maxFilterLength = 255
)

var onlyStars = strings.NewReplacer(`\`, `\\`, `?`, `\?`)

// forEC2 leaves out what EC2 would refuse, and so may let more through than f does.
func (f Filter) forEC2() []ec2types.Filter {
	filters := []ec2types.Filter{instanceFilter("instance-state-name", "running")}
	for _, key := range slices.Sorted(maps.Keys(f.Tags)) {
		pattern := onlyStars.Replace(f.Tags[key])
		if pattern != "" && utf8.RuneCountInString(pattern) <= maxFilterLength {
			filters = append(filters, instanceFilter("tag:"+key, pattern))
		}
	}
	if f.IDs != nil && len(filters)+len(f.IDs) <= maxFilterValues {
		filters = append(filters, instanceFilter("instance-id", f.IDs...))
	}
	return filters
}
