package probe

import (
	"context"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// steadyFrames is more than a login takes, so that by then the ticks have begun.
const steadyFrames = 30

// outage cuts the connection under a steady stream. The frames' times, all by the agent's clock, show
// whether it went on sending. Their order shows whether the first copies were lost.
func (p *prober) outage(ctx context.Context, s *session) (Finding, error) {
	s.startTicks(ctx, tickInterval)
	if err := s.awaitFor(ctx, 2*p.timing.patience, func() bool { return len(s.data) >= steadyFrames }); err != nil {
		return Finding{}, err
	}
	last := len(s.data) - 1
	s.cut()
	if err := pace.Sleep(ctx, p.timing.away); err != nil {
		return Finding{}, err
	}
	if err := s.resume(ctx); err != nil {
		return Finding{}, err
	}
	end := s.data[last].Created + p.timing.away.Milliseconds()
	caughtUp := func() bool { return s.data[len(s.data)-1].Created > end }
	if err := s.awaitFor(ctx, 2*p.timing.patience, caughtUp); err != nil {
		return Finding{}, err
	}

	var made, lost int
	var silence time.Duration
	for i := last + 1; s.data[i-1].Created <= end; i++ {
		silence = max(silence, time.Duration(s.data[i].Created-s.data[i-1].Created)*time.Millisecond)
		if s.data[i].Created > end {
			break
		}
		made++
		if s.data[i].late {
			lost++
		}
	}
	outcome := Kept
	switch {
	case silence >= p.timing.away/2:
		outcome = HeldBack
	case 2*lost >= made:
		outcome = Dropped
	}
	return found(outcome, "Frames that the agent sent in %v away: %d. Lost, and sent again: %d. "+
		"Its longest silence was %.1fs. The session resumed.", p.timing.away, made, lost, silence.Seconds()), nil
}
