// Package boot retries a dial while an instance boots, and can start the instance first.
package boot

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
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// defaultLimit allows for a slow boot, such as that of Windows.
	defaultLimit = 5 * time.Minute
	// pollDelay is short beside a boot, and leaves most of the account's request rate to others.
	pollDelay = 2 * time.Second
	// maxStalePolls is how often EC2, which is eventually consistent, may still show the stop that preceded our start.
	maxStalePolls = 4
)

// Progress returns a function that shows why a dial is taking time, and one that erases that line.
type Progress func(to target.Target) (show func(status string), erase func())

// A Wait says how to wait for one target.
type Wait struct {
	Config aws.Config
	To     target.Target
	// Limit is how long to keep trying. With MayStart it defaults to 5 minutes.
	Limit    time.Duration
	MayStart bool
	// Progress is given Status, or a status of the start. It may be nil.
	Progress Progress
	Status   string
}

// Retry calls attempt again for as long as it reports that the target may be booting, and returns its last error.
func (w Wait) Retry(ctx context.Context, attempt func() (booting bool, err error)) error {
	if w.MayStart {
		w.Limit = cmp.Or(w.Limit, defaultLimit)
	}
	show := func(string) {}
	if w.Progress != nil {
		var erase func()
		show, erase = w.Progress(w.To)
		defer erase()
	}
	var instance *starter
	if w.MayStart && strings.HasPrefix(w.To.ID, "i-") {
		instance = &starter{client: ec2.NewFromConfig(awsapi.WithRetryer(w.Config)), instanceID: w.To.ID}
	}
	deadline := time.Now().Add(w.Limit)
	for {
		booting, failure := attempt()
		if !booting || w.Limit == 0 {
			return failure
		}
		var status string
		if instance != nil {
			var err error
			if status, err = instance.advance(ctx, deadline); err != nil {
				return err
			}
		}
		left := time.Until(deadline)
		if left <= 0 {
			return fmt.Errorf("after waiting %v, %w", w.Limit, failure)
		}
		show(cmp.Or(status, w.Status))
		if err := pace.Sleep(ctx, min(left, pollDelay)); err != nil {
			return err
		}
	}
}

// A starter starts one instance, and watches it. EC2 accepts a start that it cannot carry out,
// and the instance then falls back to stopped.
type starter struct {
	client     *ec2.Client
	instanceID string

	started  bool
	underWay bool // it has been seen pending or running since
	polls    int
}

// advance starts the instance or, once it is started, checks on it. Until then it returns a status line.
func (s *starter) advance(ctx context.Context, deadline time.Time) (status string, err error) {
	if s.started {
		return "", s.check(ctx)
	}
	_, err = s.start(ctx)
	if awsapi.ErrorCode(err) == "IncorrectInstanceState" && time.Now().Before(deadline) {
		return "waiting until the instance can be started", nil
	}
	return "starting the instance", err
}

// start is harmless to an instance that is already running.
func (s *starter) start(ctx context.Context) (wasStopped bool, err error) {
	reply, err := s.client.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: []string{s.instanceID}})
	if err != nil {
		return false, err
	}
	s.started = true
	for _, change := range reply.StartingInstances {
		wasStopped = change.PreviousState != nil && change.PreviousState.Name == types.InstanceStateNameStopped
	}
	return wasStopped, nil
}

// check returns an error if the instance is known to be down again.
func (s *starter) check(ctx context.Context) error {
	s.polls++
	reply, err := s.client.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{s.instanceID}})
	if awsapi.IsDenied(err) {
		// The reply to another start also tells the state.
		if wasStopped, _ := s.start(ctx); wasStopped {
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
		s.underWay = true
	case s.underWay, !olderStop, s.polls > maxStalePolls:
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
