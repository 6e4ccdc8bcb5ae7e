package channel

import "time"

// IdleReason is the Output of a channel that Options.IdleTimeout has closed.
const IdleReason = "Your session timed out due to inactivity and has been terminated."

// touch notes a new sequenced frame, in either direction.
func (a *agent) touch() { a.lastActive.Store(time.Now().UnixNano()) }

func (a *agent) endWhenIdle() {
	limit := a.session.opts.IdleTimeout
	if limit <= 0 {
		return
	}
	for left := limit; left > 0; left = limit - time.Since(time.Unix(0, a.lastActive.Load())) {
		if !sleep(a.ctx, left) {
			return
		}
	}
	a.session.end(TimedOut, IdleReason)
}
