package probe

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/gorilla/websocket"
)

// hugeMessage is the size above which datachannel fails.
const hugeMessage = 1 << 20

func (p *prober) pings(ctx context.Context, s *session) (Finding, error) {
	start := time.Now()
	s.socket.write(websocket.PingMessage, nil, p.timing.patience)
	err := s.await(ctx, func() bool { return s.pongs > 0 })
	if errors.Is(err, errSilence) {
		return found(Ignored, "No pong came in %v, though the agent answered.", p.timing.patience), s.roundTrip(ctx, 0)
	}
	return found(Answered, "The pong took %d ms.", time.Since(start).Milliseconds()), err
}

// closingFrame looks at channel_closed, the only frame of the service's that a client can provoke.
func (p *prober) closingFrame(ctx context.Context, s *session) (Finding, error) {
	if err := p.API.Terminate(ctx, s.id); err != nil {
		return Finding{}, err
	}
	err := s.await(ctx, func() bool { return s.closing != nil })
	if isHangUp(err) || errors.Is(err, errSilence) {
		return found(NotSeen, "TerminateSession brought no channel_closed: %s.", describe(err)), nil
	}
	if err != nil {
		return Finding{}, err
	}
	f := s.closing
	return found(Seen, "channel_closed has header length %d (116 is usual). Right digest: %t. Time set: %t.",
		f.Length, f.Digest == sha256.Sum256(f.payload), f.Created != 0), nil
}

func (p *prober) hourlyClose(ctx context.Context) Finding {
	if p.Watch <= 0 {
		return Finding{NotSettled, "It takes over an hour. Add WATCH=70m."}
	}
	ctx, cancel := context.WithTimeout(ctx, p.Watch+4*p.timing.patience)
	defer cancel()
	return p.inSession(ctx, func(ctx context.Context, s *session) (Finding, error) {
		start := time.Now()
		s.startTicks(ctx, watchTickInterval)
		err := s.serve(ctx, p.Watch)
		age := time.Since(start).Round(time.Second)
		switch {
		case err == nil:
			return found(NotSeen, "The websocket still worked after %v.", age), s.roundTrip(ctx, 0)
		case errors.Is(err, errEnded):
			return found(Ended, "channel_closed came after %v.", age), nil
		case !isHangUp(err):
			return Finding{}, err
		}
		if failure := s.resume(ctx); failure != nil {
			return found(HungUp, "After %v %s. The resume failed: %s.", age, describe(err), describe(failure)), nil
		}
		return found(HungUp, "After %v %s. The session resumed.", age, describe(err)), nil
	})
}

func (p *prober) pausesSeen() Finding {
	if p.pauses == 0 {
		return Finding{NotSettled, "None came, and a client cannot take the agent away to cause one."}
	}
	return found(Seen, "%d pause_publication and %d start_publication came.", p.pauses, p.starts)
}

func (p *prober) messagesSeen() Finding {
	switch {
	case p.largestMessage == 0:
		return Finding{NotSettled, "No message came."}
	case p.largestMessage > hugeMessage:
		return found(Seen, "The largest had %d bytes.", p.largestMessage)
	}
	return found(NotSeen, "The largest had %d bytes. A client cannot ask for more.", p.largestMessage)
}
