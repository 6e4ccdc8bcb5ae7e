// Package bonded reaches sshd through ssm-bondd, over several sessions at once.
package bonded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/bond"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

const (
	// DefaultPort is where ssm-bondd listens unless it is told otherwise. Only root can take it.
	DefaultPort = 922

	// absenceLife is how long an instance that has no daemon is cached as such, which saves a session at each login.
	absenceLife = time.Hour
	// defaultResumeTimeout is that of a plain session.
	defaultResumeTimeout = 10 * time.Minute
	// largestFrame is safe for a lane, which checks itself.
	largestFrame = 16384
)

// Transport opens a bond for each stream, or a plain session where there is no daemon.
type Transport struct {
	Plain ssm.Transport
	// Port is the daemon's. 0 means DefaultPort.
	Port int
	// Sessions is the most that one bond uses. 0 leaves it to the kind of target.
	Sessions int
	// Window is as for [bond.Dialer].
	Window int
	// Admit, if set, starts each session but a dial's first, and does the pacing.
	Admit func(context.Context, Start) (transport.Stream, error)
}

// Start starts one session.
type Start func(context.Context) (transport.Stream, error)

func (t Transport) admit(ctx context.Context, start Start) (transport.Stream, error) {
	if t.Admit == nil {
		return start(ctx)
	}
	return t.Admit(ctx, start)
}

func (t Transport) port() int { return cmp.Or(t.Port, DefaultPort) }

func (t Transport) absence(to target.Target, port int) statedir.Marker {
	name := statedir.Name(to.ID, strconv.Itoa(t.port()), strconv.Itoa(port))
	return statedir.Marker{Dir: t.Plain.State.Sub("no-bond"), Name: name, Life: absenceLife}
}

// Dial falls back to a plain session if the daemon is absent, is full, or leads to another port.
func (t Transport) Dial(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	if _, isAbsent := t.absence(to, port).Get(); isAbsent {
		return t.Plain.Dial(ctx, to, port)
	}
	stream, err := t.Bond(ctx, to, port)
	if unusable, ok := errors.AsType[*UnusableError](err); ok {
		t.logger().Info("falling back to a plain session", zap.Error(unusable))
		return t.admit(ctx, func(ctx context.Context) (transport.Stream, error) { return t.Plain.Dial(ctx, to, port) })
	}
	return stream, err
}

// UnusableError means that there can be no bond, though a plain session may work.
type UnusableError struct{ Reason string }

func (e *UnusableError) Error() string { return e.Reason }

// Bond is Dial with no fallback. It ignores the cache of absent daemons, and updates it.
func (t Transport) Bond(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	lanes := t.Plain
	lanes.Settings.FrameSize = cmp.Or(lanes.Settings.FrameSize, largestFrame)
	absence := t.absence(to, port)
	first, err := t.startLane(lanes, to)(ctx)
	var conn *bond.Conn
	if err == nil {
		conn, err = t.dialer(lanes, to, port).Open(ctx, first)
	}
	switch {
	case err == nil:
		absence.Unset()
		return &Stream{Conn: conn, first: first}, nil
	case errors.Is(err, bond.ErrFull):
		return nil, &UnusableError{err.Error()}
	case isAbsent(err):
		absence.Set()
		absence.Dir.Sweep(absenceLife)
		return nil, &UnusableError{fmt.Sprintf("on port %d, %s", t.port(), awsapi.Explain(err).Problem)}
	}
	return nil, err
}

// isAbsent is also true for a session document that does not allow the daemon's port.
func isAbsent(err error) bool {
	if code := awsapi.ErrorCode(err); code != "" {
		return code == "InvalidParameters" || code == "ValidationException"
	}
	endedEarly := errors.Is(err, bond.ErrSessionClosed)
	return errors.Is(err, datachannel.ErrRefused) || errors.Is(err, bond.ErrNoDaemon) || endedEarly
}

func (t Transport) logger() *zap.Logger { return cmp.Or(t.Plain.Settings.Logger, zap.NewNop()) }

func (t Transport) dialer(lanes ssm.Transport, to target.Target, port int) bond.Dialer {
	// A later lane must never start an instance that someone has stopped.
	lanes.Settings.Start = false
	lanes.Settings.Wait = 0
	lanes.ShowWaiting, lanes.OnQueue = nil, nil
	sessions := cmp.Or(t.Sessions, bond.MaxLanes)
	if t.Sessions == 0 && to.Kind == target.Node {
		sessions = 1 // AWS charges for each session to a node outside EC2.
	}
	if port == target.SSHPort {
		port = 0 // The daemon's administrator knows where sshd is.
	}
	extra := lanes
	extra.Settings.OneTry = true
	return bond.Dialer{
		Dial: func(ctx context.Context, optional bool) (bond.Link, error) {
			if optional {
				return t.admit(ctx, t.startLane(extra, to))
			}
			return t.admit(ctx, t.startLane(lanes, to))
		},
		IsFinal:       isFinal,
		Port:          port,
		MaxLanes:      sessions,
		Window:        t.Window,
		ResumeTimeout: cmp.Or(lanes.Settings.ResumeTimeout, defaultResumeTimeout),
	}
}

// isFinal is true once the user may start no session, or the daemon has gone and its bonds with it.
func isFinal(err error) bool {
	return awsapi.IsDenied(err) || errors.Is(err, datachannel.ErrRefused)
}

// A lane is a session that tells the bond when AWS has closed it.
type lane struct{ *ssm.Conn }

func (l lane) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if err == nil || !l.ClosedByAWS() || errors.Is(err, datachannel.ErrRefused) {
		return n, err
	}
	if closed, hasReason := errors.AsType[*datachannel.ClosedError](err); hasReason {
		return n, fmt.Errorf("%w (%s)", bond.ErrSessionClosed, closed.Reason)
	}
	return n, bond.ErrSessionClosed
}

// startLane returns the way to start a session to the daemon.
func (t Transport) startLane(way ssm.Transport, to target.Target) Start {
	return func(ctx context.Context) (transport.Stream, error) {
		stream, err := way.Dial(ctx, to, t.port())
		if err != nil {
			return nil, err
		}
		return lane{stream.(*ssm.Conn)}, nil
	}
}

// Stream is a bond as a [transport.Stream].
type Stream struct {
	*bond.Conn
	first transport.Stream
}

// ID is that of the first session. The later ones have the same owner and reason.
func (s *Stream) ID() string { return s.first.ID() }

// LocalAddr is that of the first session.
func (s *Stream) LocalAddr() net.Addr { return s.first.LocalAddr() }

// RemoteAddr is that of the first session.
func (s *Stream) RemoteAddr() net.Addr { return s.first.RemoteAddr() }

func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	return n, explain(err)
}

func (s *Stream) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	return n, explain(err)
}

// Sync waits until the daemon has all that was written.
func (s *Stream) Sync() error { return explain(s.Conn.Sync()) }

// Close delivers what was written, and ends every session.
func (s *Stream) Close() error { return explain(s.Conn.Close()) }

// explain keeps AWS's own words, which may quote a secret, out of the error's text.
func explain(err error) error {
	broken, ok := errors.AsType[*bond.BrokenError](err)
	if !ok {
		return err
	}
	problem := awsapi.Explain(broken.Cause).Problem
	if !errors.Is(broken.Cause, bond.ErrSessionClosed) {
		return fmt.Errorf("%s; %w", problem, datachannel.ErrIncomplete)
	}
	return &hint.Error{
		Problem: problem + "; " + datachannel.ErrIncomplete.Error(),
		Hint:    "Connect again. An administrator or the account's time limits may have ended the session.",
		Err:     datachannel.ErrIncomplete,
	}
}
