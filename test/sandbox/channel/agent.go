package channel

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// The real agent's constants.
const (
	chunkSize      = 1024
	chunkInterval  = time.Millisecond
	resendInterval = 100 * time.Millisecond
	resendAge      = 200 * time.Millisecond // On top of the round trip.
	maxFrames      = 100_000                // Remembered in each direction.
	handshakeLimit = 15 * time.Second
	drainLimit     = 2 * time.Second
	redialLimit    = 6 * time.Second

	// agentSocketBuffer is how much the agent can send beyond what the service has taken.
	agentSocketBuffer = 3 << 20
)

// plugin is a kind of session, as the real agent calls it.
type plugin interface {
	// run shakes hands, then sends the session's output until it is over.
	run(a *agent) (ending Ending, reason string)
	// receive takes the client's frames in order, once run has called a.ready.
	// One that it reports false for goes unacknowledged.
	receive(a *agent, f frame) bool
	// endedBy reports whether f, once acknowledged, ends the session.
	endedBy(a *agent, f frame) bool
}

// agent is the sequencing layer that all kinds of session share. It never
// calls its Session while holding mu.
type agent struct {
	ctx     context.Context
	cancel  context.CancelFunc
	wg      sync.WaitGroup
	session *Session
	plugin  plugin
	inbox   *line[frame]

	response chan frame    // The answer to a step of the handshake.
	drained  chan struct{} // Signalled when the last frame is acknowledged.

	cipher      *sessionCipher // Nil without KMS. Set before the agent is ready.
	lastActive  atomic.Int64   // Unix nanoseconds.
	noHandshake bool
	// afterDelivery, if set, is called once between a delivery and its acknowledgement.
	afterDelivery atomic.Pointer[func()]

	// These belong to the goroutine in receive.
	random   *rand.Rand
	expected int64
	early    map[int64]frame

	mu        sync.Mutex
	changed   sync.Cond
	paused    bool // By the service, until any frame arrives.
	offline   bool
	wasPaused bool // In either way, since it became ready.
	cutOff    bool // Whatever it sends fails.
	next      int64
	oldest    int64 // No frame before it is unacknowledged.
	unacked   map[int64]*sentFrame
	completed time.Time // When HandshakeComplete was sent.
	isReady   bool
}

func newAgent(ctx context.Context, session *Session, p plugin, random *rand.Rand) *agent {
	a := &agent{
		session:  session,
		plugin:   p,
		inbox:    newLine[frame](0, session.opts.Buffer),
		response: make(chan frame, 1),
		drained:  make(chan struct{}, 1),
		random:   random,
		early:    map[int64]frame{},
		unacked:  map[int64]*sentFrame{},
	}
	a.ctx, a.cancel = context.WithCancel(ctx)
	a.changed.L = &a.mu
	return a
}

func (a *agent) run() {
	a.wg.Go(a.receive)
	a.wg.Go(a.resend)
	a.wg.Go(a.endWhenIdle)
	ending, reason := a.plugin.run(a)
	// The service learns of the end only from an agent that is connected.
	if a.await(func() bool { return !a.offline && !a.cutOff }) {
		a.session.agentHangsUp()
		a.session.end(ending, reason)
	}
	a.stop()
	a.wg.Wait()
	// Ended sessions are kept for their stats, by the thousand.
	a.early, a.unacked = nil, nil
}

func (a *agent) stop() {
	a.update(a.cancel)
	a.inbox.close()
}

func (a *agent) pause() {
	a.update(func() { a.paused = true })
}

func (a *agent) setOffline(offline bool) {
	a.update(func() { a.offline = offline })
}

func (a *agent) setCutOff(cutOff bool) {
	a.update(func() { a.cutOff = cutOff })
}

func (a *agent) isCutOff() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cutOff
}

// ready lets the client's frames through to the plugin.
func (a *agent) ready() {
	a.update(func() { a.isReady = true })
}

func (a *agent) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.wasPaused = a.wasPaused || a.isReady && !a.mayTalk()
	a.changed.Broadcast()
}

// await waits until condition, called under mu, holds. It reports false if the
// agent was stopped instead.
func (a *agent) await(condition func() bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.ctx.Err() == nil && !condition() {
		a.changed.Wait()
	}
	return a.ctx.Err() == nil
}
