package login

import (
	"context"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// freshFor leaves half of a pushed key's minute for the login itself.
	freshFor = 30 * time.Second
	// pushTimeout is within the two minutes that sshd allows a login.
	pushTimeout = 90 * time.Second
	// pushLockTimeout keeps another process that is stuck, or stopped, from using up pushTimeout.
	pushLockTimeout = 15 * time.Second
	// pushRecordLife is when the record of a push is swept away. It has long been useless by then.
	pushRecordLife = time.Hour
)

// A push is the delivery of one key for one user of one instance.
type push struct {
	name   string
	shared statedir.Dir

	turn chan struct{} // a lock that can be given up on; it guards at
	at   time.Time     // by the wall clock, which goes on while the machine sleeps
}

// ensure calls deliver, unless this process or another has just done so.
func (p *push) ensure(ctx context.Context, deliver func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if time.Since(p.at).Abs() < freshFor {
		return nil
	}

	lockCtx, stopLocking := context.WithTimeout(ctx, pushLockTimeout)
	defer stopLocking()
	unlock := p.shared.Lock(lockCtx, p.name)
	defer unlock()
	marker := statedir.Marker{Dir: p.shared, Name: p.name, Life: freshFor}
	if at, ok := marker.Get(); ok {
		p.at = at
		return nil
	}

	if err := deliver(ctx); err != nil {
		return err
	}
	p.at = time.Now().Round(0)
	marker.Set()
	p.shared.Sweep(pushRecordLife)
	return nil
}
