package forwarding

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

// A Forward is one local port, and where it leads.
type Forward struct {
	// Name is empty for one from the command line.
	Name   string
	Spec   forward.Spec
	DBUser string
	Via    *Hop
	// KubeconfigName is that of a cluster's file in the state folder. If it is empty, one is made up.
	KubeconfigName string

	listeners forward.Listeners
	link      *link
	life      context.Context
	cancel    func()
	serving   sync.WaitGroup
	tally     forward.Tally

	destination    atomic.Pointer[destination]
	kubeconfig     string
	kubeconfigText atomic.Pointer[string]
	lastError      atomic.Pointer[datedError]
}

type datedError struct {
	at  time.Time
	err error
}

// String names the far end, for people.
func (f *Forward) String() string { return f.Spec.Destination(f.Via.Query.Word) }

// localAddress is one at which a local client reaches the forward.
func (f *Forward) localAddress() netip.AddrPort {
	bound := f.listeners[0].Addr().(*net.TCPAddr).AddrPort()
	if bound.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), bound.Port())
	}
	return netip.AddrPortFrom(bound.Addr().Unmap(), bound.Port())
}

// Check makes sure that there is a session, and finds the destination. It sends that nothing.
func (f *Forward) Check(ctx context.Context) error {
	err := f.link.Open()
	query, machine, _, _ := f.link.state()
	if err == nil && f.Via.OverSSH {
		_, err = f.lookUp(ctx, machine)
	}
	action := "cannot forward to " + f.String()
	if f.Name != "" {
		action = f.Name + ": " + action
	}
	return f.Via.Env.FailedOn(action, query, err)
}

// Rest ends its session, unless a connection is using that.
func (f *Forward) Rest() { f.link.Rest() }

// Settle is as in [forward.Tally].
func (f *Forward) Settle(ctx context.Context, since int64) error { return f.tally.Settle(ctx, since) }

func (f *Forward) carry(local forward.Local) {
	c := forward.Connection{Local: local, Tally: &f.tally, Warn: f.warn, To: f.destination.Load().address()}
	if conn, ok := local.(net.Conn); ok && f.Via.OverSSH {
		c.Warn = func(_ string, err error) {
			f.warn(fmt.Sprintf("closed the connection from %s", conn.RemoteAddr()), err)
		}
	}
	if f.Spec.Proxy {
		stopWaiting := context.AfterFunc(f.life, func() { _ = local.Close() })
		err := c.AcceptProxy()
		// Browsers open connections that they never use, and scripts test the port.
		if stopWaiting(); err != nil && !errors.Is(err, io.EOF) && f.life.Err() == nil {
			c.Warn("", &hint.Error{Problem: err.Error(), Hint: "Use socks5h://, or http:// for HTTPS only."})
		}
		if err != nil {
			return
		}
	}
	f.link.Carry(f.life, c)
}

// Stop closes the port and its connections, and ends the sessions that only it uses. It fails if that cuts an upload.
func (f *Forward) Stop() error {
	before := f.tally.Undelivered.Load()
	f.cancel()
	f.listeners.Close()
	f.serving.Wait()
	if f.link.Life.Err() != nil {
		f.link.Wait()
	}
	if f.kubeconfigText.Swap(nil) != nil {
		_ = os.Remove(f.kubeconfig) // It holds no secret.
	}
	if f.tally.Undelivered.Load() > before {
		return forward.ErrLostUpload
	}
	return nil
}

// IsStopped reports whether it has been told to stop.
func (f *Forward) IsStopped() bool { return f.life.Err() != nil }

func (f *Forward) note(what string, err error) error {
	query, _, _, _ := f.link.state()
	subject := f.Name
	if subject == "" {
		subject = f.Spec.Destination(query.Name)
	}
	f.lastError.Store(&datedError{time.Now(), fmt.Errorf("%s: %w", what, explainForward(f.Spec, err))})
	return f.Via.Env.FailedOn(subject+": "+what, query, explainForward(f.Spec, err))
}

func (f *Forward) warn(what string, err error) { f.Via.Env.Out.Warn(f.note(what, err)) }

// explainForward adds the hints that only a forward can give.
func explainForward(spec forward.Spec, err error) error {
	_, silent := errors.AsType[*relay.SilenceError](err)
	closed, byAWS := errors.AsType[*datachannel.ClosedError](err)
	explained := &hint.Error{Problem: err.Error(), Err: err}
	switch {
	case silent:
		explained.Hint = "For a slower server, give a longer --reply-wait."
	case spec.Host != "" && errors.Is(err, datachannel.ErrRefused):
		explained.Problem = "the instance cannot connect there"
		explained.Hint = "Check the host's name and port, that the instance can resolve the name, " +
			"and that security groups let it through."
	case byAWS && strings.HasPrefix(closed.Reason, "Forwarding to"):
		explained.Hint = "The agent does not forward to that address. For the instance itself, leave the host out."
	default:
		return err
	}
	return explained
}
