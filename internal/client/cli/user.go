package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// DefaultUser returns the user to log in as when none is stated: the one in the target's
// tag, else the one that its system implies. It asks AWS only for what the target's facts
// lack, and only in the target's own scope.
func (e *Env) DefaultUser(ctx context.Context, to target.Target) (string, error) {
	config, err := e.AWS(ctx, to.Scope)
	if err != nil {
		return "", err
	}
	if !to.LookedUp {
		if to, err = e.Resolver.Describe(ctx, to); err != nil {
			return "", cannotTellUser(err)
		}
	}
	facts := to.Facts
	if to.Kind == target.Node {
		if facts.Tags, err = nodeTags(ctx, config, to.ID); err != nil {
			return "", cannotTellUser(err)
		}
	}
	user, err := facts.DefaultUser()
	if !errors.Is(err, target.ErrNoDefaultUser) || to.Kind == target.Node {
		return user, err
	}

	// EC2 calls most distributions "Linux/UNIX". The agent knows better, once it has run.
	system, err := resolve.Instances{Configs: awsapi.Fixed(config)}.AgentSystem(ctx, to)
	if err != nil {
		return "", cannotTellUser(err)
	}
	if system != "" {
		facts.System = system
		return facts.DefaultUser()
	}
	image, err := imageName(ctx, config, facts.Image)
	if err != nil {
		return "", cannotTellUser(err)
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

func cannotTellUser(err error) error {
	explained := awsapi.Explain(err)
	return &hint.Error{
		Problem: "cannot tell its user: " + explained.Problem,
		Hint:    explained.Hint + " USER@TARGET needs no such lookup.",
		Err:     explained,
	}
}

// UserOfFirst returns the default user of the first candidate, and the candidates that have
// that user: ssh settles on its user before it knows which machine will answer. It leaves it
// to Try to say where an id was found.
func (e *Env) UserOfFirst(ctx context.Context, candidates []target.Target) (string, []target.Target, error) {
	found, _, err := e.locate(ctx, candidates[0])
	if err != nil {
		return "", candidates, cannotTellUser(err)
	}
	first := found.Target
	user, err := e.DefaultUser(ctx, first)
	if err != nil {
		return "", candidates, err
	}
	if first.Scope != candidates[0].Scope {
		return user, candidates, nil // Try knows which of that account's profiles may log in.
	}
	others := slices.DeleteFunc(slices.Clone(candidates[1:]), func(other target.Target) bool {
		theirs, _ := other.DefaultUser()
		return theirs != user
	})
	return user, append([]target.Target{first}, others...), nil
}

// SuggestUser puts the likely user into the error for a denied login. Other errors pass unchanged.
func (e *Env) SuggestUser(ctx context.Context, to target.Target, denied string, err error) error {
	if !errors.Is(err, login.ErrDenied) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, suggestionTimeout)
	defer cancel()
	user, unknown := e.DefaultUser(ctx, to)
	if unknown != nil || user == denied {
		return err
	}
	suggestion := fmt.Sprintf("The user of %s is probably %s: try %[2]s@%[1]s. ", to.ID, user)
	return report.ExtendHint(suggestion, err, "")
}
