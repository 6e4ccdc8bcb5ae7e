package bond

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// A Dialer opens the lanes of a client's bond.
type Dialer struct {
	// Dial opens a link to the daemon. If the bond can do without it, Dial should give up at once
	// when it is throttled.
	Dial func(ctx context.Context, optional bool) (Link, error)
	// IsFinal reports whether an error from Dial rules out every later lane.
	IsFinal func(error) bool

	// Port is where the daemon must lead. 0 leaves that to the daemon.
	Port          int
	MaxLanes      int
	ResumeTimeout time.Duration
	// Window bounds what is held in each direction. 0 means the most that a daemon allows.
	Window int
}

// ErrFull means that the daemon has no room for another bond at the moment.
var ErrFull = errors.New("ssm-bondd has as many bonds as it takes")

// Open starts a bond on its first link, which it closes if it fails. It waits for the daemon's
// greeting but for no answer to its own hello, so a login takes no more round trips than without it.
func (d Dialer) Open(ctx context.Context, first Link) (*Conn, error) {
	link, greeting, err := greet(ctx, first)
	if err != nil {
		return nil, err
	}
	if err := d.check(greeting); err != nil {
		discard(first)
		return nil, err
	}

	c := newConn(func() int { return cmp.Or(d.Window, maxWindow) }, true, d.ResumeTimeout)
	c.pool = newPool(c, d, greeting)
	c.pool.sayHello(link, false)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers.Go(c.keepTime)
	c.attachLocked(link)
	return c, nil
}

func (d Dialer) check(g greeting) error {
	switch {
	case newestVersion < g.oldest || oldestVersion > g.newest:
		return fmt.Errorf("%w: it speaks versions %d to %d, and this client %d to %d",
			ErrNoDaemon, g.oldest, g.newest, oldestVersion, newestVersion)
	case d.Port != 0 && int(g.port) != d.Port:
		return fmt.Errorf("%w: it leads to port %d", ErrNoDaemon, g.port)
	case g.full:
		return ErrFull
	}
	return nil
}

var errSilent = fmt.Errorf("%w within %v", ErrNoDaemon, greetingTimeout)

// greet reads the daemon's greeting, and closes the link if there is none.
func greet(ctx context.Context, to Link) (*link, greeting, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, greetingTimeout, errSilent)
	defer cancel()
	discarded := make(chan struct{})
	keep := context.AfterFunc(ctx, func() {
		defer close(discarded)
		discard(to)
	})
	reader := bufio.NewReader(to)
	said, err := readGreeting(reader)
	if !keep() {
		<-discarded
		return nil, said, context.Cause(ctx)
	}
	if err != nil {
		discard(to)
		return nil, said, err
	}
	return &link{Link: to, name: said.secret, decoder: decoder{from: reader}}, said, nil
}

func discard(link Link) {
	_ = link.SetWriteDeadline(time.Now())
	_ = link.Close()
}
