package bond

import "time"

// A flight is a counted frame that its lane has not yet acknowledged.
type flight struct {
	chunk *chunk // nil for a ping
	cost  int
	began time.Time
}

// A lane is what the machine knows of one.
type lane struct {
	flights []flight
	written int    // how many of them have been handed to the lane's writer
	acked   uint64 // counted frames before them
	load    int    // their cost

	window   int
	leastRTT time.Duration

	received uint64 // counted frames
	ackDue   bool
	pingOwed bool

	opened     time.Time
	progressed time.Time // when the wait for the next acknowledgement began
	heard      time.Time // when data last came
	used       time.Time // when data last came or went
	stalled    time.Time // zero unless it is set aside
}

func (l *lane) isStalled() bool { return !l.stalled.IsZero() }

func (l *lane) hasRoom() bool { return !l.isStalled() && l.load < l.window }

func (l *lane) hasOutput() bool { return l.ackDue || l.written < len(l.flights) }

func (l *lane) add(c *chunk, now time.Time) {
	if len(l.flights) == 0 {
		l.progressed = now
	}
	cost := chunkOverhead
	if c != nil {
		cost += len(c.data)
		l.used = now
	}
	l.flights = append(l.flights, flight{c, cost, now})
	l.load += cost
}

// acknowledge takes the other end's count of frames.
func (l *lane) acknowledge(counted uint64, now time.Time) error {
	if counted < l.acked || counted-l.acked > uint64(l.written) {
		return errFalseAck
	}
	wasBusy := 2*l.load >= l.window
	for ; l.acked < counted; l.acked++ {
		landed := l.flights[0]
		l.flights = l.flights[1:]
		l.written--
		l.load -= landed.cost
		l.progressed = now
		if landed.chunk != nil {
			landed.chunk.markArrived()
		}
		l.resize(landed, now.Sub(landed.began), wasBusy)
	}
	return nil
}

// resize keeps the lane's queue short. The sockets on the way would take megabytes, which the
// agent drains so slowly that one lane would hoard the stream.
func (l *lane) resize(landed flight, rtt time.Duration, wasBusy bool) {
	if l.leastRTT == 0 || rtt < l.leastRTT {
		l.leastRTT = max(rtt, 1)
	}
	shortQueue := min(max(l.leastRTT*2/3, minShortQueue), maxShortQueue)
	switch queue := rtt - l.leastRTT; {
	case queue > 2*shortQueue:
		l.window = max(l.window-landed.cost/2, minLaneWindow)
	case queue < shortQueue && wasBusy:
		l.window = min(l.window+landed.cost, maxWindow)
	}
}
