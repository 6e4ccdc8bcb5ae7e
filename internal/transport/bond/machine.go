package bond

import (
	"fmt"
	"slices"
	"time"
)

// A machine is one end of a bond. It has no I/O, locks or clock: its owner passes the time in, and
// calls schedule after anything else.
type machine struct {
	out   sender
	in    receiver
	lanes []*lane // from the oldest

	// window returns how much may be held in each direction now.
	window func() int
	// pings is for the client, which must notice a lane that has stalled on the way to it.
	pings bool

	stallTimeout time.Duration
	falseAlarm   time.Time // when a stalled lane last came back

	backlogged     time.Time // when we last had more to send than the lanes would take
	peerBacklogged time.Time
	active         time.Time // when data last came or went
	cutOff         time.Time // since when there has been no working lane, or zero
}

func newMachine(window func() int, pings bool, now time.Time) *machine {
	return &machine{
		out:          sender{limit: firstWindow},
		in:           newReceiver(),
		window:       window,
		pings:        pings,
		stallTimeout: firstStallTimeout,
		active:       now,
	}
}

// attach adds a lane, which starts with an acknowledgement in case the last ones were lost.
func (m *machine) attach(now time.Time) *lane {
	l := &lane{window: firstLaneWindow, ackDue: true, opened: now, used: now}
	m.lanes = append(m.lanes, l)
	return l
}

func (m *machine) detach(l *lane) {
	m.lanes = slices.DeleteFunc(m.lanes, func(other *lane) bool { return other == l })
	m.out.resend(l.flights)
	m.acknowledgeOnAll()
}

func (m *machine) acknowledgeOnAll() {
	for _, l := range m.lanes {
		l.ackDue = true
	}
}

// receive takes a frame that has passed its checksum, so an error is the end of the bond.
func (m *machine) receive(l *lane, f frame, now time.Time) error {
	switch f.kind {
	case kindAck:
		if err := l.acknowledge(f.counted, now); err != nil {
			return err
		}
		m.revive(l, now)
		return m.out.acknowledge(f.offset, f.limit)
	case kindData, kindEnd:
		l.heard = now
		l.used = now
		l.pingOwed = m.pings
		m.active = now
		if f.backlog {
			m.peerBacklogged = now
		}
		if err := m.in.add(f); err != nil {
			return err
		}
	case kindPing:
	default:
		return fmt.Errorf("the other end sent a frame of kind %d out of turn", f.kind)
	}
	l.received++
	l.ackDue = true
	return nil
}

// revive uses a stalled lane again once it has caught up.
func (m *machine) revive(l *lane, now time.Time) {
	if !l.isStalled() || len(l.flights) > 0 {
		return
	}
	l.stalled = time.Time{}
	if now.Sub(m.falseAlarm) > m.stallTimeout {
		m.stallTimeout = min(2*m.stallTimeout, maxStallTimeout)
		m.falseAlarm = now
	}
}

// tick sets aside the lanes that have stalled.
func (m *machine) tick(now time.Time) {
	if now.Sub(m.falseAlarm) > stallTimeoutLife {
		m.stallTimeout = firstStallTimeout
	}
	for _, l := range m.lanes {
		switch {
		case l.isStalled():
		case len(l.flights) > 0 && now.Sub(l.progressed) > max(m.stallTimeout, 4*l.leastRTT):
			l.stalled = now
			m.out.resend(l.flights)
			m.acknowledgeOnAll()
		case len(l.flights) == 0 && l.pingOwed && now.Sub(l.heard) >= pingAfter:
			l.pingOwed = false
			l.add(nil, now)
		}
	}
}

// needsTicks is false for an idle bond.
func (m *machine) needsTicks() bool {
	isBusy := func(l *lane) bool { return len(l.flights) > 0 || l.pingOwed }
	return slices.ContainsFunc(m.lanes, isBusy)
}

// schedule gives each chunk to the oldest lane with room, so that lanes which are not needed fall idle.
func (m *machine) schedule(now time.Time) {
	window := m.window()
	if m.in.widen(window) {
		m.acknowledgeOnAll()
	}
	if m.working() > 0 {
		m.cutOff = time.Time{}
	} else if m.cutOff.IsZero() {
		m.cutOff = now
	}
	for m.out.hasChunk(window) {
		free := slices.IndexFunc(m.lanes, (*lane).hasRoom)
		if free < 0 {
			m.backlogged = now
			return
		}
		m.lanes[free].add(m.out.take(window), now)
		m.active = now
	}
}

func (m *machine) working() (count int) {
	for _, l := range m.lanes {
		if !l.isStalled() {
			count++
		}
	}
	return count
}

// hasBacklog reports whether more lanes could carry more, in either direction.
func (m *machine) hasBacklog(now time.Time) bool {
	return now.Sub(m.backlogged) <= tick || now.Sub(m.peerBacklogged) <= tick
}

// moved is the bytes that have arrived, at either end.
func (m *machine) moved() uint64 { return m.out.delivered + m.in.next + m.in.earlyBytes }

func (m *machine) acknowledgement(l *lane) frame {
	return frame{kind: kindAck, counted: l.received, offset: m.in.next, limit: m.in.limit}
}

// output returns a lane's next frames.
func (m *machine) output(l *lane, now time.Time) (frames []frame) {
	if l.ackDue {
		l.ackDue = false
		frames = append(frames, m.acknowledgement(l))
	}
	for size := 0; l.written < len(l.flights) && size < maxBatch; l.written++ {
		switch c := l.flights[l.written].chunk; {
		case c == nil || c.arrived:
			// A chunk that came by another lane meanwhile must still be counted on this one.
			frames = append(frames, frame{kind: kindPing})
		case c.isEnd:
			frames = append(frames, frame{kind: kindEnd, offset: c.offset})
		default:
			backlog := now.Sub(m.backlogged) <= tick
			frames = append(frames, frame{kind: kindData, offset: c.offset, data: c.data, backlog: backlog})
			size += len(c.data)
		}
	}
	return frames
}
