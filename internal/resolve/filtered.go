package resolve

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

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
func (f Filter) forEC2() []types.Filter {
	filters := []types.Filter{{Name: aws.String("instance-state-name"), Values: []string{"running"}}}
	for _, key := range slices.Sorted(maps.Keys(f.Tags)) {
		pattern := onlyStars.Replace(f.Tags[key])
		if pattern != "" && utf8.RuneCountInString(pattern) <= maxFilterLength {
			filters = append(filters, types.Filter{Name: aws.String("tag:" + key), Values: []string{pattern}})
		}
	}
	if f.IDs != nil && len(filters)+len(f.IDs) <= maxFilterValues {
		filters = append(filters, types.Filter{Name: aws.String("instance-id"), Values: f.IDs})
	}
	return filters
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
	instances, err := s.runningInEC2(ctx, scope, filter)
	return append(found, instances...), err
}

func (s Instances) runningInEC2(ctx context.Context, scope target.Scope, filter Filter) ([]target.Target, error) {
	d, err := s.in(ctx, scope)
	if err != nil {
		return nil, err
	}
	input := &ec2.DescribeInstancesInput{Filters: filter.forEC2(), MaxResults: aws.Int32(1000)}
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
