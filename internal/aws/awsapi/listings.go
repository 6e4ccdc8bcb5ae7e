package awsapi

import (
	"context"
	"iter"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"
)

// InstancePages yields the pages of EC2's DescribeInstances.
func InstancePages(
	ctx context.Context, config aws.Config, input *ec2.DescribeInstancesInput,
) iter.Seq2[*ec2.DescribeInstancesOutput, error] {
	return Pages(ctx, ec2.NewDescribeInstancesPaginator(ec2.NewFromConfig(Checked(config)), input),
		func(page *ec2.DescribeInstancesOutput) *string { return page.NextToken })
}

// Nodes returns all that Systems Manager's DescribeInstanceInformation lists, or else nothing.
func Nodes(
	ctx context.Context, config aws.Config, filters ...ssmtypes.InstanceInformationStringFilter,
) ([]ssmtypes.InstanceInformation, error) {
	paginator := ssm.NewDescribeInstanceInformationPaginator(ssm.NewFromConfig(Checked(config)),
		&ssm.DescribeInstanceInformationInput{Filters: filters, MaxResults: aws.Int32(50)})
	nextToken := func(page *ssm.DescribeInstanceInformationOutput) *string { return page.NextToken }
	var nodes []ssmtypes.InstanceInformation
	for page, err := range Pages(ctx, paginator, nextToken) {
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, page.InstanceInformationList...)
	}
	return nodes, nil
}
