package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// terminated ends a session from outside while its client is connected, as an administrator does.
func (p *prober) terminated(ctx context.Context, s *session) (Finding, error) {
	if err := p.API.Terminate(ctx, s.id); err != nil {
		return Finding{}, err
	}
	err := s.serve(ctx, p.timing.patience)
	switch {
	case s.closing != nil:
		return Finding{Ended, describeClosing(s.closing)}.holds(), nil
	case isHangUp(err):
		return found(HungUp, "With no channel_closed, %s.", describe(err)).
			fails("ssm-proxy learns of the end only from a resume, as in the next row"), nil
	case err == nil:
		return found(Silent, "The websocket was still open after %v.", p.timing.patience).
			fails("ssm-proxy takes the session for alive"), nil
	}
	return Finding{}, err
}

// describeClosing tells whether there is a reason, which is all that sets an end apart from the server's own close.
func describeClosing(f *frame) string {
	var closed struct{ Output string }
	if json.NewDecoder(bytes.NewReader(f.payload)).Decode(&closed) == nil && closed.Output != "" {
		return "channel_closed came with a reason, so ssm-proxy reports an error."
	}
	return "channel_closed came with no reason, so it can pass for the server's own close."
}

// terminatedWhileAway first shows that a resume works, so that a refusal is not the policy's.
func (p *prober) terminatedWhileAway(ctx context.Context, s *session) (Finding, error) {
	if err := s.resume(ctx); err != nil {
		return Finding{}, err
	}
	s.cut()
	if err := p.API.Terminate(ctx, s.id); err != nil {
		return Finding{}, err
	}
	err := s.resumeUntil(ctx, isGone)
	if err == nil {
		return found(Accepted, "The agent answered after each of %d resumes.", resumeTries).
			fails("the session outlives its termination"), nil
	}
	return failedResume(s, err)
}

// resumeUntil returns the result of its last try.
func (s *session) resumeUntil(ctx context.Context, isFinal func(error) bool) error {
	for try := 1; ; try++ {
		err := s.resume(ctx)
		if isFinal(err) || try == resumeTries {
			return err
		}
		if err := pace.Sleep(ctx, s.prober.timing.away); err != nil {
			return err
		}
	}
}

// isGone is true of the answers that ssm-proxy takes for the end of a session.
func isGone(err error) bool {
	code := awsapi.ErrorCode(err)
	return errors.Is(err, errEnded) || code == "DoesNotExistException" || code == "ValidationException"
}

// failedResume judges whether ssm-proxy would see that the session is over.
func failedResume(s *session, err error) (Finding, error) {
	const unnoticed = "ssm-proxy does not see that the session is over"
	code := awsapi.ErrorCode(err)
	switch {
	case s.closing != nil:
		return Finding{Ended, "ResumeSession gave a token. Then " + describeClosing(s.closing)}.holds(), nil
	case errors.Is(err, errEnded):
		return Finding{Refused, "ResumeSession gave no token."}.holds(), nil
	case isGone(err):
		return found(Refused, "To ResumeSession %s.", describe(err)).holds(), nil
	case awsapi.IsThrottled(err), awsapi.IsStale(err), code == "InternalServerError":
		return Finding{}, err
	case code != "":
		return found(Refused, "To ResumeSession %s.", describe(err)).fails(unnoticed), nil
	case errors.Is(err, errSilence):
		return Finding{Silent, "ResumeSession gave a token, and then no answer came."}.fails(unnoticed), nil
	case isTurnedAway(err):
		return found(HungUp, "ResumeSession gave a token, and then %s.", describe(err)).fails(unnoticed), nil
	}
	return Finding{}, err
}
