package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// silenceCheck is how often a channel that is slow to open checks that sshd is still there.
const silenceCheck = 5 * time.Second

// nudgeDelay is when a request is followed by one that has no answer. In a login with no session, sshd leaves Nagle's
// algorithm on, and what it sends after its answer would wait for the agent's delayed ACK. Any packet carries one.
const nudgeDelay = 4 * time.Millisecond

// ErrNotConnected is wrapped by the error for a connection that sshd could not make, or would not.
var ErrNotConnected = errors.New("sshd did not connect")

// errNotOpened is wrapped by the failure of a session that had not touched the connection, which another may yet carry.
var errNotOpened = errors.New("no channel was opened")

// A Carrier is the stream under a [Login].
type Carrier interface {
	// Received returns the bytes read so far.
	Received() int64
	Abort()
}

// A Login carries each connection as a channel of one SSH connection.
type Login struct {
	conn    ssh.Conn
	carrier Carrier
	life    context.Context
	end     context.CancelCauseFunc
	silent  atomic.Bool

	asking sync.Mutex // held for each round trip of confirm
	mu     sync.Mutex
	next   func() error // the round trip that has not yet begun, if anyone is waiting for one
}

// NewLogin takes over a connection whose requests and channels are being served.
func NewLogin(conn ssh.Conn, carrier Carrier) *Login {
	l := &Login{conn: conn, carrier: carrier}
	l.life, l.end = context.WithCancelCause(context.Background())
	go func() {
		err := conn.Wait()
		if err == nil || err == io.EOF { //nolint:errorlint // A failure that wraps a socket's EOF is no clean end.
			err = ErrSessionEnded
		}
		l.end(err)
	}()
	return l
}

// Done is closed when the login has ended.
func (l *Login) Done() <-chan struct{} { return l.life.Done() }

// Err is nil until the login has ended.
func (l *Login) Err() error { return context.Cause(l.life) }

// Close ends the login, and with it every connection.
func (l *Login) Close() error {
	l.end(ErrSessionEnded)
	l.carrier.Abort()
	return nil
}

// Clogged reports whether sshd has stopped answering.
func (l *Login) Clogged() bool { return l.silent.Load() }

// confirm returns nil only if sshd answers a request that is sent after the call. The library ends a channel in the
// same way when the login dies as when sshd ends it. It allows one request at a time, so callers share them.
func (l *Login) confirm() error {
	l.mu.Lock()
	if l.next == nil {
		l.next = sync.OnceValue(l.ask)
	}
	round := l.next
	l.mu.Unlock()
	return round()
}

func (l *Login) ask() error {
	l.asking.Lock()
	defer l.asking.Unlock()
	l.mu.Lock()
	l.next = nil
	l.mu.Unlock()
	defer time.AfterFunc(nudgeDelay, func() { _, _, _ = l.conn.SendRequest("keepalive@openssh.com", false, nil) }).Stop()
	if _, _, err := l.conn.SendRequest("keepalive@openssh.com", true, nil); err != nil {
		_ = l.conn.Close()
		<-l.Done()
		return l.Err()
	}
	return nil
}

// A loginChannel is one connection of a login. closed is closed once sshd has closed it, or the login has died.
type loginChannel struct {
	ssh.Channel
	closed chan struct{}
}

// Probe reports whether sshd will connect to HOST:PORT.
func (l *Login) Probe(ctx context.Context, to string) error {
	opened, err := l.open(ctx, to)
	if err == nil {
		_ = opened.Close()
	}
	return err
}

func (l *Login) open(ctx context.Context, to string) (loginChannel, error) {
	var opened loginChannel
	done, abandoned := make(chan error), make(chan struct{})
	defer close(abandoned)
	go func() {
		got, err := l.openChannel(to)
		opened = got
		select {
		case done <- err:
		case <-abandoned:
			if err == nil {
				_ = got.Close()
			}
		}
	}()
	// A destination may take minutes to time out, but sshd answers other requests meanwhile.
	for heard := int64(-1); ; {
		select {
		case err := <-done:
			return opened, err
		case <-ctx.Done():
			return loginChannel{}, context.Cause(ctx)
		case <-time.After(silenceCheck):
		}
		if heard == l.carrier.Received() {
			l.silent.Store(true)
			return loginChannel{}, fmt.Errorf("%w: sshd has stopped answering", errNotOpened)
		}
		heard = l.carrier.Received()
		go func() { _ = l.confirm() }() // Its answer is counted as received.
	}
}

func (l *Login) openChannel(to string) (loginChannel, error) {
	host, portText, _ := net.SplitHostPort(to)
	port, _ := strconv.ParseUint(portText, 10, 16)
	opened, requests, err := l.conn.OpenChannel("direct-tcpip", ssh.Marshal(struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}{host, uint32(port), "127.0.0.1", 0}))
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return loginChannel{}, explainRefusal(to, refusal)
	}
	if err != nil {
		return loginChannel{}, fmt.Errorf("%w: %w", errNotOpened, ErrSessionEnded)
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		ssh.DiscardRequests(requests)
	}()
	return loginChannel{opened, closed}, nil
}

func explainRefusal(to string, refusal *ssh.OpenChannelError) error {
	explained := &hint.Error{
		Problem: fmt.Sprintf("the instance cannot connect to %s: %s", to, safetext.Printable(refusal.Message)),
		Hint:    "Check the name and the port, that the server runs, and that security groups let the instance through.",
		Err:     errors.Join(ErrNotConnected, refusal),
	}
	if refusal.Reason == ssh.Prohibited {
		explained.Problem = "sshd does not allow a forward to " + to
		explained.Hint = "Check AllowTcpForwarding, DisableForwarding and PermitOpen in its configuration."
	}
	return explained
}

// carry passes a half-close on in each direction, and resets the connection unless its reply was whole.
func (l *Login) carry(ctx context.Context, c Connection, clientExited <-chan struct{}) error {
	server, err := l.open(ctx, c.To)
	switch {
	case errors.Is(err, errNotOpened):
		return err
	case err != nil:
		if c.Answer == nil && hasSentAndLeft(c.Local) {
			err = fmt.Errorf("%w: %w", ErrUndelivered, err)
		}
		c.refuse(err)
		return err
	case c.Answer != nil:
		c.Answer(nil)
	}
	defer func() { go func() { _ = server.Close() }() }() // It may be queued behind the uploads of others.

	client, input := newClientEnd(metered{c}), &countedWriter{to: server}
	copying := relay.Start(relay.Conn(client), relay.End{From: relay.Source(server), To: input})
	// Nothing may outlast a stop by more than its grace, though the login goes on for other listeners.
	life, end := context.WithCancelCause(l.life)
	defer end(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(StopGrace, func() { end(context.Cause(ctx)) }) })()
	leaving, leave := context.WithCancel(ctx)
	defer leave()
	defer context.AfterFunc(life, leave)()
	go func() {
		client.awaitLeaving(leaving, clientExited, copying.InputDone())
		leave()
	}()

	isWhole := l.relay(leaving, copying, server, c.Local)
	inputEnded, unread, isSending := isClosed(copying.InputDone()), copying.InputErr() != nil, input.isWriting.Load()
	if isWhole && !unread {
		_ = c.Local.Close()
	} else {
		reset(c.Local)
	}
	hasSent := input.written.Load() > 0
	if err = context.Cause(life); err == nil && hasSent {
		err = l.deliver(life, server)
	}
	switch {
	case err == nil && unread:
		err = errUnread
	case err == nil && (isSending || client.cut.Load()):
		err = errClientCut
	case err == nil, !hasSent, !inputEnded && !isSending:
		return err
	}
	return fmt.Errorf("%w: %w", ErrUndelivered, err)
}

// relay reports whether both directions have ended, before ctx did.
func (l *Login) relay(ctx context.Context, copying *relay.Relay, server loginChannel, local Local) (isWhole bool) {
	confirmed := make(chan error, 1)
	for input, reply, pending := copying.InputDone(), copying.ReplyDone(), 2; pending > 0; {
		select {
		case <-input:
			input, pending = nil, pending-1
			if copying.InputErr() == nil {
				go func() { _ = server.CloseWrite() }() // If it fails, so does the reply.
			} else {
				go func() { _ = relay.Copy(io.Discard, local) }() // The client may not read until it has written.
			}
		case <-reply:
			reply = nil
			go func() { confirmed <- l.confirm() }()
		case err := <-confirmed:
			if err != nil {
				return false
			}
			pending--
			if copying.InputErr() == nil {
				endCleanly(local)
			}
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// deliver returns nil once sshd has closed a channel, which it does only when it has written all of the input.
func (l *Login) deliver(ctx context.Context, server loginChannel) error {
	ctx, cancel := context.WithTimeoutCause(ctx, deliveryLimit, ErrClogged)
	defer cancel()
	delivered := make(chan error, 1)
	go func() {
		_ = server.Close()
		<-server.closed
		delivered <- l.confirm()
	}()
	select {
	case err := <-delivered:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type countedWriter struct {
	to        io.Writer
	written   atomic.Int64
	isWriting atomic.Bool
}

func (w *countedWriter) Write(p []byte) (int, error) {
	w.written.Add(int64(len(p)))
	w.isWriting.Store(true)
	defer w.isWriting.Store(false)
	return w.to.Write(p)
}
