package bond

import (
	"errors"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A keeper decides how many lanes a client has, and opens them. Its Conn's lock guards it.
type keeper struct {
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

	judge pace.Autoscaler
	// moved is the machine's count at each tick of a backlog on one set of lanes.
	moved []uint64
	// before is how things stood before the last growth, until that has been judged.
	before    standing
	growAfter time.Time
}

type standing struct {
	lanes int
	speed float64
}

func newKeeper(conn *Conn, dialer Dialer, first greeting) *keeper {
	dialer.MaxLanes = min(max(dialer.MaxLanes, 1), MaxLanes)
	return &keeper{
		conn:       conn,
		dialer:     dialer,
		version:    min(first.newest, newestVersion),
		secret:     first.secret,
		want:       1,
		dialWindow: MaxLanes,
	}
}

func (k *keeper) sayHello(link *link, joins bool) {
	link.first = link.encoder.append(nil, frame{
		kind:          kindHello,
		version:       k.version,
		joins:         joins,
		secret:        k.secret,
		resumeTimeout: k.dialer.ResumeTimeout,
	})
	// Any lane that took a report before may have lost it.
	for _, name := range k.closed {
		link.reports = append(link.reports, frame{kind: kindClosed, secret: name})
	}
}

func (k *keeper) needsTicksLocked() bool {
	m := k.conn.machine
	return k.want > 1 || len(m.lanes) > 1 || len(k.moved) > 0 || m.working() == 0
}

func (k *keeper) lostLocked(l *lane, link *link, cause error) {
	now := time.Now()
	k.lastErr = cause
	if errors.Is(cause, ErrSessionClosed) {
		k.closedLocked(l, link.name, cause)
	}
	if now.Sub(l.opened) < provenAfter && l.heard.IsZero() && l.acked == 0 {
		k.failedLocked(now)
	} else {
		k.failures = 0
	}
}

// closedLocked leaves the end of the bond to the daemon's [warden], if the daemon can have one.
func (k *keeper) closedLocked(l *lane, name secret, cause error) {
	if k.version < closedVersion {
		if !l.isStalled() { // The daemon closes a stalled lane itself.
			k.conn.endLocked(cause, true)
		}
		return
	}
	k.closed, k.closedErr = appendLatest(k.closed, name), cause
	for _, link := range k.conn.links {
		link.reports = append(link.reports, frame{kind: kindClosed, secret: name})
		link.wake.Signal()
	}
}

// failedLocked counts the failures of one round of dials as one.
func (k *keeper) failedLocked(now time.Time) {
	if now.Before(k.retryAt) {
		return
	}
	k.failures++
	k.dialWindow = 1
	delay := pace.Exponential{First: firstRetryDelay, Max: maxRetryDelay}.Delay(k.failures)
	k.retryAt = now.Add(pace.Jitter(delay/2, delay))
}

func (k *keeper) tickLocked(now time.Time) {
	m := k.conn.machine
	k.dropSpareLocked(now)
	k.judgeLocked(now)
	// Once the daemon has ended its input, it closes the lanes.
	if m.in.ended && m.out.isDelivered() || now.Before(k.retryAt) {
		return
	}
	for m.working()+k.dialing < k.want {
		if k.dialing >= k.dialWindow || !k.makeRoomLocked(now) {
			return
		}
		optional := m.working()+k.dialing > 0
		k.dialing++
		k.conn.workers.Go(func() { k.dial(optional) })
	}
}

// dropSpareLocked drops the lanes that have fallen idle, and those that others have replaced.
func (k *keeper) dropSpareLocked(now time.Time) {
	m := k.conn.machine
	if now.Sub(m.active) >= unusedLife {
		k.want = 1
		k.judge = pace.Autoscaler{}
	}
	for _, l := range slices.Backward(slices.Clone(m.lanes)) {
		switch {
		case l.isStalled():
			// With nothing better, a session that may yet resume is worth keeping.
			if m.working() > 0 && now.Sub(l.stalled) >= stalledLife {
				k.conn.dropLocked(l)
			}
		case m.working() > k.want:
			k.conn.dropLocked(l)
		case m.working() > 1 && now.Sub(l.used) >= unusedLife:
			k.conn.dropLocked(l)
			k.want = m.working()
		}
	}
}

// makeRoomLocked keeps the sessions within their limit, by dropping a stalled one if need be.
func (k *keeper) makeRoomLocked(now time.Time) bool {
	m := k.conn.machine
	if len(m.lanes)+k.dialing < k.dialer.MaxLanes {
		return true
	}
	oldest := slices.IndexFunc(m.lanes, (*lane).isStalled)
	if oldest < 0 || k.dialer.MaxLanes == 1 && now.Sub(m.lanes[oldest].stalled) < stalledLife {
		return false
	}
	k.conn.dropLocked(m.lanes[oldest])
	return true
}

// judgeLocked adds lanes under a backlog, and takes them away again if they brought nothing.
func (k *keeper) judgeLocked(now time.Time) {
	m := k.conn.machine
	if !m.hasBacklog(now) || m.working() != k.want || k.dialer.MaxLanes == 1 {
		k.moved = nil
		return
	}
	k.moved = append(k.moved[max(0, len(k.moved)-firstGrowthTicks):], m.moved())
	ticks := len(k.moved) - 1
	if ticks < measureTicks || k.want == 1 && ticks < firstGrowthTicks {
		return
	}
	k.failures = 0
	speed := k.speed(ticks)
	if k.before.lanes > 0 && ticks == firstGrowthTicks {
		const leastGain = 1.2
		if speed < leastGain*k.before.speed {
			k.want = k.before.lanes
			k.growAfter = now.Add(regrowAfter)
		}
		k.before = standing{}
	}
	if now.Before(k.growAfter) {
		return
	}
	lanes := float64(k.want)
	if more := min(k.judge.Sessions(k.want, speed/lanes, k.speed(2)/lanes), k.dialer.MaxLanes); more > k.want {
		k.before = standing{k.want, speed}
		k.want = more
	}
}

// speed is in bytes a second, over the latest ticks.
func (k *keeper) speed(ticks int) float64 {
	last := len(k.moved) - 1
	return float64(k.moved[last]-k.moved[last-ticks]) / (time.Duration(ticks) * tick).Seconds()
}

func (k *keeper) dial(optional bool) {
	c := k.conn
	var joining *link
	opened, err := k.dialer.Dial(c.life, optional)
	if err == nil {
		joining, _, err = greet(c.life, opened)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	k.dialing--
	switch {
	case err != nil:
		k.refusedLocked(err)
	case c.life.Err() != nil:
		c.workers.Go(func() { discard(opened) })
	default:
		k.dialWindow = min(k.dialWindow+1, MaxLanes)
		if optional {
			k.failures = 0
		}
		k.sayHello(joining, true)
		c.attachLocked(joining)
	}
}

// finalAfter failures make sure, since a session that ends by chance can look like a refusal.
const finalAfter = 3

func (k *keeper) refusedLocked(err error) {
	c := k.conn
	k.lastErr = err
	k.failedLocked(time.Now())
	switch {
	case k.failures < finalAfter || !k.dialer.IsFinal(err):
	case len(c.machine.lanes) == 0 && k.dialing == 0:
		c.endLocked(err, false)
	default:
		k.want = max(1, c.machine.working())
		k.growAfter = time.Now().Add(regrowAfter)
	}
	c.updateLocked()
}
