package ssm

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	sdk "github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// callTimeout bounds one StartSession, which its caller's context does not.
	callTimeout = 15 * time.Second

	// startGrace lets a StartSession that is under way finish after its caller has
	// gone: only its reply names the session that must then be terminated.
	startGrace = 700 * time.Millisecond

	// handshakeTimeout is the agent's own limit for both steps of its handshake.
	handshakeTimeout = 30 * time.Second

	// defaultBootWait allows for a slow boot, such as that of Windows.
	defaultBootWait = 5 * time.Minute
	// bootPollDelay is short beside a boot, and leaves most of the account's request rate to others.
	bootPollDelay = 2 * time.Second
)

// startSession starts a session, and waits for the target as far as d allows.
func (d *Dialer) startSession(
	ctx context.Context, client *sdk.Client, input *sdk.StartSessionInput,
) (*sdk.StartSessionOutput, error) {
	// This is outside any timeout, since a person may have to type a code.
	if d.Config.Credentials != nil {
		if _, err := d.Config.Credentials.Retrieve(ctx); err != nil {
			return nil, awsapi.CredentialsError(err)
		}
	}
	wait := d.Wait
	if d.Start && wait == 0 {
		wait = defaultBootWait
	}
	var instance *boot
	if d.Start && strings.HasPrefix(*input.Target, "i-") {
		instance = &boot{client: ec2.NewFromConfig(awsapi.WithRetryer(d.Config)), instanceID: *input.Target}
	}
	deadline := time.Now().Add(wait)
	for {
		started, err := d.startWithRetries(ctx, client, input)
		if awsapi.ErrorCode(err) != "TargetNotConnected" || wait == 0 {
			return started, err
		}
		status := statusAwaitingAgent
		if instance != nil {
			var bootErr error
			status, bootErr = instance.advance(ctx, deadline)
			if bootErr != nil {
				return nil, bootErr
			}
		}
		left := time.Until(deadline)
		if left <= 0 {
			return nil, fmt.Errorf("after waiting %v, %w", wait, err)
		}
		if d.OnWait != nil {
			d.OnWait(status)
		}
		if err := pace.Sleep(ctx, min(left, bootPollDelay)); err != nil {
			return nil, err
		}
	}
}

// startWithRetries stands in for the SDK's retry loop, which would go on to
// further attempts during the grace.
func (d *Dialer) startWithRetries(
	ctx context.Context, client *sdk.Client, input *sdk.StartSessionInput,
) (*sdk.StartSessionOutput, error) {
	retryer := client.Options().Retryer
	for attempt := 1; ; attempt++ {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		started, err := startOnce(ctx, client, input)
		if err == nil || !retryer.IsErrorRetryable(err) || attempt == retryer.MaxAttempts() {
			return started, err
		}
		if awsapi.IsThrottled(err) && d.Paced {
			return nil, err
		}
		delay, exhausted := retryer.RetryDelay(attempt, err)
		if exhausted != nil {
			return nil, err
		}
		if err := pace.Sleep(ctx, delay); err != nil {
			return nil, err
		}
	}
}

func startOnce(ctx context.Context, client *sdk.Client, input *sdk.StartSessionInput) (*sdk.StartSessionOutput, error) {
	call, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		_ = pace.Sleep(call, startGrace)
		cancel()
	})()
	return client.StartSession(call, input, withoutRetries)
}

func withoutRetries(o *sdk.Options) {
	o.Retryer = aws.NopRetryer{}
	o.RetryMaxAttempts = 0
}
