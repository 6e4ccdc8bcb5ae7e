package ssm

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/boot"
)

const (
	// callTimeout bounds one StartSession, which its caller's context does not.
	callTimeout = 15 * time.Second

	// startGrace lets a StartSession that is under way finish after its caller has
	// gone: only its reply names the session that must then be terminated.
	startGrace = 700 * time.Millisecond
)

// IsThrottledStart reports whether an error is the throttling of StartSession.
func IsThrottledStart(err error) bool {
	return awsapi.IsThrottled(err) && !awsapi.FromOtherCall(err, "StartSession")
}

// start calls StartSession, and waits for the target as the settings allow. The caller must then open the
// session, since only that will end it. With no document, it is Session Manager's own shell.
func (s *session) start(
	ctx context.Context, to target.Target, document string, parameters map[string][]string,
) (datachannel.Ticket, error) {
	if err := s.check(ctx, to.ID); err != nil {
		return datachannel.Ticket{}, err
	}
	input := &sdk.StartSessionInput{
		Target: &to.ID, DocumentName: awsapi.Optional(document), Parameters: parameters,
		Reason: awsapi.Optional(s.Settings.Reason),
	}
	wait := boot.Wait{
		Config: s.config, To: to, Limit: s.Settings.Wait, MayStart: s.Settings.Start,
		Progress: s.ShowWaiting, Status: "waiting for the agent to connect",
	}
	var started *sdk.StartSessionOutput
	oneTry := s.Settings.OneTry
	err := wait.Retry(ctx, func() (booting bool, err error) {
		started, err = s.startInTurn(ctx, input, oneTry)
		oneTry = false // A retry by the caller would begin the wait again.
		return awsapi.IsNotConnected(err), err
	})
	if err != nil {
		return datachannel.Ticket{}, explain(to, err)
	}
	s.id = aws.ToString(started.SessionId)
	return datachannel.Ticket{URL: aws.ToString(started.StreamUrl), Token: aws.ToString(started.TokenValue)}, nil
}

// check rejects what StartSession would, with a better message, and gets the credentials.
func (s *session) check(ctx context.Context, id string) error {
	_, isContainer := target.ParseContainerID(id)
	switch reason := s.Settings.Reason; {
	case !target.IsID(id) && !isContainer:
		return target.NotAnID(id)
	case s.config.Region == "":
		return target.NoRegion()
	case utf8.RuneCountInString(reason) > 256 || strings.ContainsAny(reason, "\r\n"):
		return &hint.Error{Problem: "the reason is not one line of at most 256 characters", Hint: "Shorten the reason."}
	case s.config.Credentials == nil:
		return nil
	}
	// This is outside any timeout, since a person may have to type a code.
	if _, err := s.config.Credentials.Retrieve(ctx); err != nil {
		return awsapi.CredentialsError(err)
	}
	return nil
}

// startInTurn leaves throttling to the pacer, if there is one.
func (s *session) startInTurn(
	ctx context.Context, input *sdk.StartSessionInput, oneTry bool,
) (started *sdk.StartSessionOutput, err error) {
	if s.Pacers == nil {
		return startWithRetries(ctx, s.client, input, oneTry)
	}
	queue := s.OnQueue
	if queue == nil || oneTry {
		queue = func(bool) {}
	}
	attempts := 0
	queue(true)
	gaveUp := s.Pacers.For(quotaName(s.config)).Do(ctx, pace.Request{Optional: oneTry}, func() (throttled bool) {
		queue(false)
		defer queue(true)
		started, err = startWithRetries(ctx, s.client, input, true)
		attempts++
		return awsapi.IsThrottled(err) && attempts != s.config.RetryMaxAttempts // AWS_MAX_ATTEMPTS, or 0
	})
	queue(false)
	if gaveUp != nil {
		return nil, cmp.Or(context.Cause(ctx), err, gaveUp)
	}
	return started, err
}

// startWithRetries replaces the SDK's retry loop, which would make further attempts during startGrace.
func startWithRetries(
	ctx context.Context, client *sdk.Client, input *sdk.StartSessionInput, oneTry bool,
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
		if awsapi.IsThrottled(err) && oneTry {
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
