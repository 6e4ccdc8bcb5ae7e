package awsapi

import (
	"context"
	"encoding/xml"
	"net/url"
)

// A Group is an Auto Scaling group.
type Group struct {
	Name    string   `xml:"AutoScalingGroupName"`
	Members []Member `xml:"Instances>member"`
}

// A Member is an instance in a Group.
type Member struct {
	InstanceID     string `xml:"InstanceId"`
	LifecycleState string
}

// InService returns the ids of the members that take their share of the work.
func (g Group) InService() []string {
	var ids []string
	for _, member := range g.Members {
		if member.LifecycleState == "InService" {
			ids = append(ids, member.InstanceID)
		}
	}
	return ids
}

// DescribeGroup returns the group with a name, or nil if there is none.
func (c Client) DescribeGroup(ctx context.Context, name string) (*Group, error) {
	var output struct {
		XMLName xml.Name `xml:"DescribeAutoScalingGroupsResponse"`
		Groups  []Group  `xml:"DescribeAutoScalingGroupsResult>AutoScalingGroups>member"`
	}
	form := url.Values{"AutoScalingGroupNames.member.1": {name}}
	err := c.callQuery(ctx, autoScaling, "DescribeAutoScalingGroups", form, &output)
	if err != nil || len(output.Groups) == 0 {
		return nil, err
	}
	return &output.Groups[0], nil
}
