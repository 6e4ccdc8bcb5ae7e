package bond

import (
	"errors"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A pool decides how many lanes a client has, and opens them. Its Conn's lock guards it.
type pool struct {
	conn    *Conn
	dialer  Dialer
	version byte
	secret  secret

	want    int
	dialing int

	// closed names the latest lanes whose sessions the service closed, and closedErr is the last one's end.
	closed    []secret
	closedErr error

	failures int // of dials and of new lanes, since a lane last proved itself
	// dialWindow is how many dials may be under way. After a failure it starts again from one.
	dialWindow int
	retryAt    time.Time
	lastErr    error

	autoscaler pace.Autoscaler
	// moved is the machine's count at each tick of a backlog on one set of lanes.
	moved []uint64
	// movedAtRest is the count when the bond last had one lane and no backlog.
	movedAtRest uint64
	// before is how things stood before the last growth, until that has been judged.
	before    standing
	growAfter time.Time
}

type standing struct {
	lanes int
	speed float64
}

func newPool(conn *Conn, dialer Dialer, first greeting) *pool {
	dialer.MaxLanes = min(max(dialer.MaxLanes, 1), MaxLanes)
	return &pool{
		conn:       conn,
		dialer:     dialer,
		version:    min(first.newest, newestVersion),
		secret:     first.secret,
		want:       1,
		dialWindow: MaxLanes,
	}
}

func (p *pool) sayHello(link *link, joins bool) {
	link.first = link.encoder.append(nil, frame{
		kind:          kindHello,
		version:       p.version,
		joins:         joins,
		secret:        p.secret,
		resumeTimeout: p.dialer.ResumeTimeout,
	})
	// Any lane that took a report before may have lost it.
	for _, name := range p.closed {
		link.reports = append(link.reports, frame{kind: kindClosed, secret: name})
	}
}

func (p *pool) needsTicksLocked() bool {
	m := p.conn.machine
	return p.want > 1 || len(m.lanes) > 1 || len(p.moved) > 0 || m.working() == 0
}

func (p *pool) lostLocked(l *lane, link *link, cause error) {
	now := time.Now()
	p.lastErr = cause
	if errors.Is(cause, ErrSessionClosed) {
		p.closedLocked(l, link.name, cause)
	}
	if now.Sub(l.opened) < provenAfter && l.heard.IsZero() && l.acked == 0 {
		p.failedLocked(now)
	} else {
		p.failures = 0
	}
}

// closedLocked leaves the end of the bond to the daemon's [closeWatcher], if the daemon can have one.
func (p *pool) closedLocked(l *lane, name secret, cause error) {
	if p.version < closedVersion {
		if !l.isStalled() { // The daemon closes a stalled lane itself.
			p.conn.endLocked(cause, true)
		}
		return
	}
	p.closed, p.closedErr = appendLatest(p.closed, name), cause
	for _, link := range p.conn.links {
		link.reports = append(link.reports, frame{kind: kindClosed, secret: name})
		link.wake.Signal()
	}
}

// failedLocked counts the failures of one round of dials as one.
func (p *pool) failedLocked(now time.Time) {
	if now.Before(p.retryAt) {
		return
	}
	p.failures++
	p.dialWindow = 1
	delay := pace.Exponential{First: firstRetryDelay, Max: maxRetryDelay}.Delay(p.failures)
	p.retryAt = now.Add(pace.Jitter(delay/2, delay))
}

func (p *pool) tickLocked(now time.Time) {
	m := p.conn.machine
	p.dropSpareLocked(now)
	p.autoscaleLocked(now)
	// Once the daemon has ended its input, it closes the lanes.
	if m.in.ended && m.out.isDelivered() || now.Before(p.retryAt) {
		return
	}
	for m.working()+p.dialing < p.want {
		if p.dialing >= p.dialWindow || !p.makeRoomLocked(now) {
			return
		}
		optional := m.working()+p.dialing > 0
		p.dialing++
		p.conn.workers.Go(func() { p.dial(optional) })
	}
}

// dropSpareLocked drops the lanes that have fallen idle, and those that others have replaced.
func (p *pool) dropSpareLocked(now time.Time) {
	m := p.conn.machine
	if now.Sub(m.active) >= unusedLife {
		p.want = 1
		p.autoscaler = pace.Autoscaler{}
	}
	for _, l := range slices.Backward(slices.Clone(m.lanes)) {
		switch {
		case l.isStalled():
			// With nothing better, a session that may yet resume is worth keeping.
			if m.working() > 0 && now.Sub(l.stalled) >= stalledLife {
				p.conn.dropLocked(l)
			}
		case m.working() > p.want:
			p.conn.dropLocked(l)
		case m.working() > 1 && now.Sub(l.used) >= unusedLife:
			p.conn.dropLocked(l)
			p.want = m.working()
		}
	}
}

// makeRoomLocked keeps the sessions within their limit, by dropping a stalled one if need be.
func (p *pool) makeRoomLocked(now time.Time) bool {
	m := p.conn.machine
	if len(m.lanes)+p.dialing < p.dialer.MaxLanes {
		return true
	}
	oldest := slices.IndexFunc(m.lanes, (*lane).isStalled)
	if oldest < 0 || p.dialer.MaxLanes == 1 && now.Sub(m.lanes[oldest].stalled) < stalledLife {
		return false
	}
	p.conn.dropLocked(m.lanes[oldest])
	return true
}

// autoscaleLocked adds lanes under a backlog, and takes them away again if they brought nothing.
func (p *pool) autoscaleLocked(now time.Time) {
	m := p.conn.machine
	if !m.hasBacklog(now) || m.working() != p.want || p.dialer.MaxLanes == 1 {
		p.moved = nil
		return
	}
	if p.want == 1 && len(p.moved) == 0 {
		p.movedAtRest = m.moved()
	}
	p.moved = append(p.moved[max(0, len(p.moved)-firstGrowthTicks):], m.moved())
	ticks := len(p.moved) - 1
	if ticks < measureTicks || p.want == 1 && ticks < firstGrowthTicks {
		return
	}
	p.failures = 0
	speed := p.speed(ticks)
	if p.before.lanes > 0 && ticks == firstGrowthTicks {
		const leastGain = 1.2
		if speed < leastGain*p.before.speed {
			p.want = p.before.lanes
			p.growAfter = now.Add(regrowAfter)
		}
		p.before = standing{}
	}
	if now.Before(p.growAfter) {
		return
	}
	lanes, most := float64(p.want), p.dialer.MaxLanes
	if m.moved()-p.movedAtRest < shortTransfer {
		most = min(most, fewLanes)
	}
	if more := min(p.autoscaler.Sessions(p.want, speed/lanes, p.speed(2)/lanes), most); more > p.want {
		p.before = standing{p.want, speed}
		p.want = max(more, min(fewLanes, most))
	}
}

// speed is in bytes a second, over the latest ticks.
func (p *pool) speed(ticks int) float64 {
	last := len(p.moved) - 1
	return float64(p.moved[last]-p.moved[last-ticks]) / (time.Duration(ticks) * tick).Seconds()
}

func (p *pool) dial(optional bool) {
	c := p.conn
	var joining *link
	opened, err := p.dialer.Dial(c.life, optional)
	if err == nil {
		joining, _, err = greet(c.life, opened)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	p.dialing--
	switch {
	case err != nil:
		p.refusedLocked(err)
	case c.life.Err() != nil:
		c.workers.Go(func() { discard(opened) })
	default:
		p.dialWindow = min(p.dialWindow+1, MaxLanes)
		if optional {
			p.failures = 0
		}
		p.sayHello(joining, true)
		c.attachLocked(joining)
	}
}

// finalAfter is how many failures confirm a refusal, since a session that ends by chance can look like a refusal.
const finalAfter = 3

func (p *pool) refusedLocked(err error) {
	c := p.conn
	p.lastErr = err
	p.failedLocked(time.Now())
	switch {
	case p.failures < finalAfter || !p.dialer.IsFinal(err):
	case len(c.machine.lanes) == 0 && p.dialing == 0:
		c.endLocked(err, false)
	default:
		p.want = max(1, c.machine.working())
		p.growAfter = time.Now().Add(regrowAfter)
	}
	c.updateLocked()
}
