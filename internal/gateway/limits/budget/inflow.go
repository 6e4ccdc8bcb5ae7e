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
	// trickle is what a connection may hold however crowded memory is. It takes one whole packet, so
	// a connection whose data is being read always moves.
	trickle = 33 << 10

	// overdraft is what a few of a user's connections may hold past the budget once nothing moves. In a
	// transfer both ways, the word that lets one direction go on waits behind up to a window of the other.
	overdraft = 3 << 20

	// leanRead caps each read from a channel while the user has many. The buffers that the data then passes
	// through grow to the size of the reads, and never shrink.
	leanRead = 4 << 10

	// worstBacklog is the most that one stream can hold: a window of 2 MiB, in packets of one byte.
	worstBacklog = 40 * (2 << 20)

	// bytesPerOverhead never gives back too much, since even a packet of 32 KiB has over 32 bytes around it.
	bytesPerOverhead = 1024
)

var errStalled = errors.New("you are at your memory budget on the gateway, and nothing has read " +
	"this connection's input for a minute; some of it was not delivered")

// An Inflow is the socket of an SSH connection, which it stops reading while the user holds too much.
//
// The SSH library takes in 2 MiB for each channel and 16 requests, whether or not they are read, and does
// not say how much it holds. So an Inflow counts what comes from the socket, less what is read from the
// channels. That leaves the protocol's own bytes, which are written off whenever every reader is waiting.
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
	recent       int64       // what has arrived since the last settling
	settling     *time.Timer // nil while nothing is held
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

func (f *Inflow) awaitRoom() {
	if !f.mustPause() {
		return
	}
	// Room that others make is looked for now and then, since to wake all who wait would cost more.
	recheck := time.NewTicker(settleInterval)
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
			f.endIfToBlame()
		}
	}
}

// readSize returns how much of a channel's data to read at once.
func (f *Inflow) readSize(wanted int) int {
	if wanted <= leanRead {
		return wanted
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.share.isLarge() {
		return leanRead
	}
	return wanted
}

func (f *Inflow) mustPause() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hasOverdraft && f.held < overdraft {
		return false
	}
	return f.held > trickle && f.share.Crowded()
}

func (f *Inflow) askForOverdraft() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.hasOverdraft {
		f.hasOverdraft = f.share.takeOverdraft()
	}
}

// endIfToBlame needs no lock, since the share was set before anything was held.
func (f *Inflow) endIfToBlame() {
	if _, toBlame := f.share.pressure(); toBlame {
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
	if f.settling == nil {
		f.settling = time.AfterFunc(settleInterval, f.settle)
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
	if f.hasOverdraft && held <= trickle {
		f.hasOverdraft = false
		f.share.returnOverdraft()
	}
}

// cost is the memory that held bytes take. Go gives a packet of just over 32 KiB a block of 40.
func cost(held int64) int64 { return held + held/4 }

// settle writes off what cannot be held any longer.
func (f *Inflow) settle() {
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
		f.settling = nil
		return
	}
	f.settling.Reset(settleInterval)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
