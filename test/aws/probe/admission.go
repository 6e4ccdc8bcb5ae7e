package probe

import (
	"context"
	"errors"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

func (p *prober) usedToken(ctx context.Context, s *session) (Finding, error) {
	finding, err := p.admission(ctx, s, p.Credentials)
	switch {
	case s.closing != nil:
		return Finding{Ended, "channel_closed came after the second use."}.holds(), nil
	case finding.Outcome == Accepted:
		return finding.fails("a used token is still a key to its session, though ssm-proxy uses none twice"), err
	}
	return finding.holds(), err
}

// brokenUpgrade drops a session's first websocket before the token is sent. ssm-proxy then uses the same ticket.
func (p *prober) brokenUpgrade(ctx context.Context, s *session) (Finding, error) {
	const consequence = "a connection fails if its first upgrade breaks off"
	ws, err := p.upgrade(ctx, s.ticket.URL, p.Credentials)
	if err != nil {
		return Finding{}, err
	}
	_ = ws.Close()
	err = s.open(ctx)
	switch {
	case err == nil:
		return Finding{Accepted, "The same ticket opened the next websocket."}.holds(), nil
	case !isTurnedAway(err):
		return Finding{}, err
	}
	refused := found(Refused, "With the same ticket %s. A new one then worked.", describe(err)).fails(consequence)
	if err := s.renewTicket(ctx); err != nil {
		return Finding{}, err
	}
	return refused, s.open(ctx)
}

func (p *prober) unsigned(ctx context.Context, s *session) (Finding, error) {
	return p.signedBy(ctx, s, nil)
}

func (p *prober) stranger(ctx context.Context) Finding {
	if p.Stranger == nil {
		return Finding{NotSettled, "It takes a second identity. Name its profile in OTHER_PROFILE."}
	}
	return p.inSession(ctx, func(ctx context.Context, s *session) (Finding, error) {
		return p.signedBy(ctx, s, p.Stranger)
	})
}

func (p *prober) signedBy(ctx context.Context, s *session, credentials aws.CredentialsProvider) (Finding, error) {
	s.cut()
	if err := s.renewTicket(ctx); err != nil {
		return Finding{}, err
	}
	if isPresigned(s.ticket.URL) {
		return Finding{NotSettled, "The stream URL carries a signature of its own."}, nil
	}
	return p.admission(ctx, s, credentials)
}

// admission presents the session's present ticket. A failure counts as a refusal only if an ordinary
// resume then works.
func (p *prober) admission(ctx context.Context, s *session, credentials aws.CredentialsProvider) (Finding, error) {
	err := s.reconnect(ctx, credentials)
	if err == nil {
		return Finding{Accepted, "The agent answered on that websocket."}, nil
	}
	if !isTurnedAway(err) {
		return Finding{}, err
	}
	return found(Refused, "With it %s. An ordinary resume then worked.", describe(err)), s.resume(ctx)
}

func isTurnedAway(err error) bool {
	return isRefusal(err) || isHangUp(err) || errors.Is(err, errSilence)
}

// isRefusal leaves out throttling and the service's own faults, which say nothing of the caller.
func isRefusal(err error) bool {
	if upgrade, ok := errors.AsType[*datachannel.UpgradeError](err); ok {
		return upgrade.StatusCode < http.StatusInternalServerError && upgrade.StatusCode != http.StatusTooManyRequests
	}
	failure, ok := errors.AsType[smithy.APIError](err)
	return ok && failure.ErrorCode() == "AccessDeniedException"
}

// renewal resumes a session with other credentials than started it, from the same source.
func (p *prober) renewal(ctx context.Context) Finding {
	return p.inSession(ctx, func(ctx context.Context, s *session) (Finding, error) {
		before, err := p.Credentials.Retrieve(ctx)
		if err != nil {
			return Finding{}, errCredentials
		}
		if before.SessionToken == "" {
			return Finding{NotSettled, "Long-lived keys are never renewed. Use a profile with a role or SSO."}, nil
		}
		if cache, ok := p.Credentials.(*aws.CredentialsCache); ok {
			cache.Invalidate()
		}
		after, err := p.Credentials.Retrieve(ctx)
		if err != nil {
			return Finding{}, errCredentials
		}
		if after.AccessKeyID == before.AccessKeyID {
			return Finding{NotSettled, "The source gave the same keys again. Use a profile with a role or SSO."}, nil
		}
		err = s.resume(ctx)
		if isRefusal(err) {
			return found(Refused, "With the new keys %s.", describe(err)), nil
		}
		return Finding{Accepted, "New keys resumed the session. The old ones had not yet expired."}, err
	})
}
