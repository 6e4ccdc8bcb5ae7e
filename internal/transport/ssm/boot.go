package ssm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// staleLooks is how often EC2, which is eventually consistent, may still show the
// stop that came before our start.
const staleLooks = 4

// boot is one start of an instance. EC2 accepts a start that it cannot carry out,
// and the instance then falls back to stopped.
type boot struct {
	client     *ec2.Client
	instanceID string

	started  bool
	underWay bool // it has been seen pending or running since
	looks    int
}

const statusAwaitingAgent = "waiting for the agent to connect"

// advance starts the instance or, once it is started, checks on it. It returns a status line.
func (b *boot) advance(ctx context.Context, deadline time.Time) (status string, err error) {
	if b.started {
		return statusAwaitingAgent, b.check(ctx)
	}
	_, err = b.start(ctx)
	if awsapi.ErrorCode(err) == "IncorrectInstanceState" && time.Now().Before(deadline) {
		return "waiting until the instance can be started", nil
	}
	return "starting the instance", err
}

// start is harmless to an instance that is already running.
func (b *boot) start(ctx context.Context) (wasStopped bool, err error) {
	reply, err := b.client.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: []string{b.instanceID}})
	if err != nil {
		return false, err
	}
	b.started = true
	for _, change := range reply.StartingInstances {
		wasStopped = change.PreviousState != nil && change.PreviousState.Name == types.InstanceStateNameStopped
	}
	return wasStopped, nil
}

// check returns an error if the instance is known to be down again.
func (b *boot) check(ctx context.Context) error {
	b.looks++
	reply, err := b.client.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{b.instanceID}})
	if awsapi.IsDenied(err) {
		// The reply to another start also tells the state.
		if wasStopped, _ := b.start(ctx); wasStopped {
			return fellBack(types.InstanceStateNameStopped, "")
		}
	}
	if err != nil || len(reply.Reservations) == 0 || len(reply.Reservations[0].Instances) == 0 {
		return nil // the wait goes on without knowing
	}
	instance := reply.Reservations[0].Instances[0]
	state := cmp.Or(instance.State, &types.InstanceState{}).Name
	reason := aws.ToString(cmp.Or(instance.StateReason, &types.StateReason{}).Message)
	olderStop := reason == "" || strings.Contains(reason, "Initiated")
	switch {
	case state == "":
	case state == types.InstanceStateNamePending, state == types.InstanceStateNameRunning:
		b.underWay = true
	case b.underWay, !olderStop, b.looks > staleLooks:
		return fellBack(state, reason)
	}
	return nil
}

func fellBack(state types.InstanceStateName, reason string) *hint.Error {
	explained := &hint.Error{
		Problem: fmt.Sprintf("the instance was started, but fell back to %s", state),
		Hint: "The likely cause is a volume encrypted with a KMS key that you may not use: " +
			"ask for kms:CreateGrant on that key.",
	}
	if reason != "" {
		explained.Problem += " (" + reason + ")"
	}
	switch {
	case strings.Contains(reason, "Capacity"):
		explained.Hint = "Try again later, or change the instance's type."
	case strings.Contains(reason, "Initiated"):
		explained.Hint = "Find out who or what stops it; CloudTrail and the instance's console output may say."
	}
	return explained
}
