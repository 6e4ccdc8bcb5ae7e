package budget

import (
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minBuffer is what a connection may hold however short memory is. It fits one whole packet, so
	// a connection whose data is being read always makes progress.
	minBuffer = 33 << 10

	// A window-adjust message can be stuck behind 2 MiB of unread data. To avoid that deadlock, a few stalled
	// connections may each exceed the budget by overdraft.
	overdraft = 3 << 20

	// smallRead caps each read from a channel while the user has many. The buffers that the data then passes
	// through grow to the size of the reads, and never shrink.
	smallRead = 4 << 10

	// worstBacklog is the most that one stream can hold: a window of 2 MiB, in packets of one byte.
	worstBacklog = 40 * (2 << 20)

	// bytesPerOverhead estimates SSH's framing, at one byte for this many of data. That is never too much, since
	// even a packet of 32 KiB has over 32 bytes around it.
	bytesPerOverhead = 1024
)

// StallTimeout is how long a client may be held back while nothing reads its data. There must be a
// limit, because a socket that is not read cannot show that its client has gone.
const StallTimeout = time.Minute

var errStalled = errors.New("you are at your memory budget on the gateway, and nothing has read " +
	"this connection's input for a minute; some of it was not delivered")

// An Inflow is the socket of an SSH connection, which it stops reading while the user holds too much.
//
// The SSH library takes in 2 MiB for each channel and 16 requests, whether or not they are read, and does
// not say how much it holds. So an Inflow counts what comes from the socket, less what is read from the
// channels. That leaves the protocol's own bytes, which correct removes from the count.
type Inflow struct {
	net.Conn
	// EndIfStalled ends the connection after StallTimeout. It must be set before the first Read.
	EndIfStalled bool

	drained   chan struct{} // holds a signal if something has been read since it was last emptied
	closed    chan struct{}
	closeOnce sync.Once
	// blocked counts the writes, requests and openings that are under way. More may be queued behind each.
	blocked atomic.Int64

	mu           sync.Mutex // guards the rest
	share        *Share     // nil until Charge
	channels     map[*channel]struct{}
	held         int64
	hasOverdraft bool
	recent       int64       // what has arrived since the last correction
	correction   *time.Timer // nil while nothing is held
}

// NewInflow wraps a socket. It counts nothing until Charge.
func NewInflow(socket net.Conn) *Inflow {
	return &Inflow{
		Conn:     socket,
		drained:  make(chan struct{}, 1),
		closed:   make(chan struct{}),
		channels: map[*channel]struct{}{},
	}
}

func (f *Inflow) Read(p []byte) (int, error) {
	f.awaitRoom()
	n, err := f.Conn.Read(p)
	if share := f.arrived(int64(n)); share != nil {
		share.Yield()
	}
	return n, err
}

func (f *Inflow) Write(p []byte) (int, error) {
	f.blocked.Add(1)
	defer f.blocked.Add(-1)
	return f.Conn.Write(p)
}

// Close closes the socket.
func (f *Inflow) Close() error {
	f.closeOnce.Do(func() { close(f.closed) })
	return f.Conn.Close()
}

// overdraftDelay is long enough for a reader that is merely slow to show some progress.
const overdraftDelay = 3 * time.Second

func (f *Inflow) awaitRoom() {
	if !f.mustPause() {
		return
	}
	// Poll for memory that other connections free, since waking every paused connection would cost more.
	recheck := time.NewTicker(correctionInterval)
	defer recheck.Stop()
	lastProgress := time.Now()
	for f.mustPause() {
		select {
		case <-f.closed:
			return
		case <-f.drained:
			lastProgress = time.Now()
		case <-recheck.C:
		}
		if time.Since(lastProgress) >= overdraftDelay {
			f.askForOverdraft()
		}
		if f.EndIfStalled && time.Since(lastProgress) >= StallTimeout {
			f.endIfOverBudget()
		}
	}
}

// readSize returns how much of a channel's data to read at once.
func (f *Inflow) readSize(wanted int) int {
	if wanted <= smallRead {
		return wanted
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.share.isLarge() {
		return smallRead
	}
	return wanted
}

func (f *Inflow) mustPause() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hasOverdraft && f.held < overdraft {
		return false
	}
	return f.held > minBuffer && f.share.Crowded()
}

func (f *Inflow) askForOverdraft() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.hasOverdraft {
		f.hasOverdraft = f.share.takeOverdraft()
	}
}

// endIfOverBudget needs no lock, since the share was set before anything was held.
func (f *Inflow) endIfOverBudget() {
	if _, overBudget := f.share.pressure(); overBudget {
		f.share.end(errStalled)
	}
}

// arrived returns the share that it has charged, if any.
func (f *Inflow) arrived(size int64) *Share {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.share == nil || size == 0 {
		return nil
	}
	f.recent += size
	f.setHeldLocked(f.held + size)
	if f.correction == nil {
		f.correction = time.AfterFunc(correctionInterval, f.correct)
	}
	return f.share
}

func (f *Inflow) consumed(size int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.setHeldLocked(max(0, f.held-int64(size+size/bytesPerOverhead)))
}

func (f *Inflow) setHeldLocked(held int64) {
	if held == f.held {
		return
	}
	if held < f.held {
		select {
		case f.drained <- struct{}{}:
		default:
		}
	}
	f.share.Hold(cost(held) - cost(f.held))
	f.held = held
	if f.hasOverdraft && held <= minBuffer {
		f.hasOverdraft = false
		f.share.returnOverdraft()
	}
}

// cost is the memory that held bytes take. Go gives a packet of just over 32 KiB a block of 40.
func cost(held int64) int64 { return held + held/4 }

// correctionInterval is ample time for a packet to get from the socket to its channel's reader.
const correctionInterval = time.Second

// correct lowers held, which is an overestimate since it includes protocol bytes. If no stream has unread data,
// held becomes what has arrived since the last correction.
func (f *Inflow) correct() {
	f.mu.Lock()
	channels := slices.Collect(maps.Keys(f.channels))
	f.mu.Unlock()
	for _, channel := range channels {
		channel.discardLateData()
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	backlogs := f.blocked.Load()
	for channel := range f.channels {
		backlogs += channel.backlogs()
	}
	f.setHeldLocked(min(f.held, f.recent+backlogs*worstBacklog))
	f.recent = 0
	if f.held == 0 || isClosed(f.closed) {
		f.correction = nil
		return
	}
	f.correction.Reset(correctionInterval)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
