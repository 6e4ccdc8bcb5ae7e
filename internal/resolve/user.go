package resolve

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// DefaultUser returns the user in a target's tag, or else the one that its system implies. The target must have
// been looked up. AWS is asked only for what its facts lack.
func DefaultUser(ctx context.Context, config aws.Config, to target.Target) (user string, err error) {
	facts := to.Facts
	if to.Kind == target.Node {
		if facts.Tags, err = nodeTags(ctx, config, to.ID); err != nil {
			return "", err
		}
	}
	user, err = facts.DefaultUser()
	if !errors.Is(err, target.ErrNoDefaultUser) || to.Kind == target.Node {
		return user, err
	}

	// EC2 calls most distributions "Linux/UNIX". The agent knows better, once it has run.
	system, err := Instances{Configs: awsapi.Fixed(config)}.AgentSystem(ctx, to)
	if err != nil {
		return "", err
	}
	if system != "" {
		facts.System = system
		return facts.DefaultUser()
	}
	image, err := imageName(ctx, config, facts.Image)
	if err != nil {
		return "", err
	}
	if user := target.UserOfImage(image); user != "" {
		return user, nil
	}
	return facts.DefaultUser()
}

func nodeTags(ctx context.Context, config aws.Config, id string) (map[string]string, error) {
	reply, err := ssm.NewFromConfig(config).ListTagsForResource(ctx, &ssm.ListTagsForResourceInput{
		ResourceType: types.ResourceTypeForTaggingManagedInstance,
		ResourceId:   &id,
	})
	if err != nil {
		return nil, err
	}
	tags := map[string]string{}
	for _, tag := range reply.TagList {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags, nil
}

// imageName is empty if the image cannot be seen, as is common once it is old.
func imageName(ctx context.Context, config aws.Config, id string) (string, error) {
	if id == "" {
		return "", nil
	}
	reply, err := ec2.NewFromConfig(config).DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	if strings.HasPrefix(awsapi.ErrorCode(err), "InvalidAMIID.") {
		return "", nil
	}
	if err != nil || len(reply.Images) == 0 {
		return "", err
	}
	return aws.ToString(reply.Images[0].Name), nil
}
