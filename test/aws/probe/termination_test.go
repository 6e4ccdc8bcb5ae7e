package probe

import (
	"context"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

func TestTerminated(t *testing.T) {
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.inSession(ctx, p.terminated) },
		scenario{name: "no reason", want: Ended, detail: "the server's own close." + holds},
		scenario{
			name: "a reason", options: channel.Options{TerminateReason: private},
			want: Ended, detail: "reports an error." + holds,
		},
		scenario{
			name: "hang-up", options: channel.Options{EndNotice: channel.OnlyHangUp},
			want: HungUp, detail: "status 1000." + fails,
		},
		scenario{name: "silence", options: channel.Options{EndNotice: channel.SayNothing}, want: Silent, detail: fails})
}

// reworded gives its own answer, with no token, where the service refuses a resume.
type reworded struct {
	API
	answer error
}

func (r reworded) Resume(ctx context.Context, id string) (datachannel.Ticket, error) {
	ticket, err := r.API.Resume(ctx, id)
	if err != nil {
		err = r.answer
	}
	return ticket, err
}

func refusesWith(answer error) func(*Target, *channel.Service) {
	return func(target *Target, _ *channel.Service) { target.API = reworded{target.API, answer} }
}

type neverResumes struct{ API }

func (neverResumes) Resume(context.Context, string) (datachannel.Ticket, error) {
	return datachannel.Ticket{}, apiError("AccessDeniedException")
}

// slowToEnd carries out its first Terminate only after a delay.
type slowToEnd struct {
	API
	delay   time.Duration
	pending *time.Timer
}

func (s *slowToEnd) Terminate(ctx context.Context, id string) error {
	if s.pending == nil {
		s.pending = time.AfterFunc(s.delay, func() { _ = s.API.Terminate(ctx, id) })
		return nil
	}
	s.pending.Stop()
	return s.API.Terminate(ctx, id)
}

func endsAfter(delay time.Duration) func(*Target, *channel.Service) {
	return func(target *Target, _ *channel.Service) { target.API = &slowToEnd{API: target.API, delay: delay} }
}

func TestTerminatedWhileAway(t *testing.T) {
	tokenThen := func(notice channel.EndNotice) channel.Options {
		return channel.Options{ResumeEnded: true, EndNotice: notice}
	}
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.inSession(ctx, p.terminatedWhileAway) },
		scenario{name: "does not exist", want: Refused, detail: "DoesNotExistException." + holds},
		scenario{name: "no token", setUp: refusesWith(nil), want: Refused, detail: "no token." + holds},
		scenario{
			name: "invalid", setUp: refusesWith(apiError("ValidationException")),
			want: Refused, detail: "ValidationException." + holds,
		},
		scenario{name: "denied", setUp: refusesWith(apiError("AccessDeniedException")), want: Refused, detail: fails},
		scenario{name: "an unknown code", setUp: refusesWith(apiError(private)), want: Refused, detail: fails},
		scenario{name: "throttled", setUp: refusesWith(apiError("ThrottlingException")), want: NotSettled},
		scenario{
			name: "denied from the start", want: NotSettled,
			setUp: func(target *Target, _ *channel.Service) { target.API = neverResumes{target.API} },
		},
		scenario{name: "token and channel_closed", options: tokenThen(channel.SendChannelClosed), want: Ended, detail: holds},
		scenario{name: "token and hang-up", options: tokenThen(channel.OnlyHangUp), want: HungUp, detail: fails},
		scenario{name: "token and silence", options: tokenThen(channel.SayNothing), want: Silent, detail: fails},
		scenario{name: "a moment late", setUp: endsAfter(2 * time.Second), want: Refused, detail: holds},
		scenario{name: "no effect", setUp: endsAfter(time.Hour), want: Accepted, detail: fails})
}
