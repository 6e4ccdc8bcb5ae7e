package sshconn

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/picker"
)

// StartTimeout ends a session that never starts, which would otherwise buffer all that is sent to it.
const StartTimeout = time.Minute

// StatusNotRun is the status with which ssh itself reports that no command ran.
const StatusNotRun = 255

// A PendingSession is a session that was accepted before its destination is known. The gateway can answer it
// itself, or pass it on as an [ssh.NewChannel], whose Accept replays the client's requests from the first.
type PendingSession struct {
	ssh.NewChannel
	Channel  ssh.Channel
	messages <-chan *ssh.Request

	// answered are the requests before the start, in a form that needs no reply.
	answered []*ssh.Request
	start    *ssh.Request
	terminal *Terminal // nil if there is none
}

// maxEarlyBytes bounds the requests that are kept for the replay. Each counts for at least minRequestBytes.
const (
	maxEarlyBytes   = 64 << 10
	minRequestBytes = 128
)

// Receive accepts a session, and reads it up to its start. It returns nil if the client leaves first.
func Receive(opening ssh.NewChannel, mayHaveTerminal bool) *PendingSession {
	channel, messages, err := opening.Accept()
	if err != nil {
		return nil
	}
	p := &PendingSession{NewChannel: opening, Channel: channel, messages: messages}
	timeout := time.AfterFunc(StartTimeout, func() { _ = channel.Close() })
	defer timeout.Stop()
	kept := 0
	for message := range messages {
		if StartsSession(message) {
			p.start = message
			return p
		}
		kept += minRequestBytes + len(message.Type) + len(message.Payload)
		_ = message.Reply(kept <= maxEarlyBytes && p.keep(message, mayHaveTerminal), nil)
	}
	_ = channel.Close()
	return nil
}

func (p *PendingSession) keep(message *ssh.Request, mayHaveTerminal bool) bool {
	if message.Type == "pty-req" {
		var payload Terminal
		if !mayHaveTerminal || ssh.Unmarshal(message.Payload, &payload) != nil {
			return false
		}
		p.terminal = &payload
	}
	p.answered = append(p.answered, &ssh.Request{Type: message.Type, Payload: message.Payload})
	return true
}

// Kind returns "shell", "exec" or "subsystem".
func (p *PendingSession) Kind() string { return p.start.Type }

// HasTerminal reports whether the client was given a terminal.
func (p *PendingSession) HasTerminal() bool { return p.terminal != nil }

// Command returns the command that the client asked for, if it asked for one.
func (p *PendingSession) Command() string {
	var payload Command
	if p.start.Type != "exec" || ssh.Unmarshal(p.start.Payload, &payload) != nil {
		return ""
	}
	return payload.Command
}

// Begin tells the client that its session has started, after which it sends input.
func (p *PendingSession) Begin() {
	_ = p.start.Reply(true, nil)
	p.start = &ssh.Request{Type: p.start.Type, Payload: p.start.Payload}
}

// Decline refuses the request that would start the session, and closes it.
func (p *PendingSession) Decline() {
	_ = p.start.Reply(false, nil)
	go p.AwaitClose()
	_ = p.Channel.Close()
}

// AwaitClose discards requests until the session is closed.
func (p *PendingSession) AwaitClose() { ssh.DiscardRequests(p.messages) }

// Accept hands the session over.
func (p *PendingSession) Accept() (ssh.Channel, <-chan *ssh.Request, error) {
	replayed := make(chan *ssh.Request)
	go func() {
		defer close(replayed)
		for _, message := range append(p.answered, p.start) {
			replayed <- message
		}
		for message := range p.messages {
			replayed <- message
		}
	}()
	return p.Channel, replayed, nil
}

// Reject can only say why, since the session has been accepted.
func (p *PendingSession) Reject(_ ssh.RejectionReason, message string) error {
	p.Warn(message)
	p.Exit(StatusNotRun)
	return nil
}

// Print writes text to stdout.
func (p *PendingSession) Print(text string) error { return p.write(p.Channel, text) }

// PrintErr writes text to stderr.
func (p *PendingSession) PrintErr(text string) { _ = p.write(p.Channel.Stderr(), text) }

func (p *PendingSession) write(to io.Writer, text string) error {
	_, err := io.WriteString(to, LineEnds(text, p.HasTerminal()))
	return err
}

// Writer returns a writer to one of the session's outputs, which ends lines as the client needs.
func (p *PendingSession) Writer(to io.Writer) io.Writer { return lineEnder{p, to} }

type lineEnder struct {
	session *PendingSession
	to      io.Writer
}

func (w lineEnder) Write(text []byte) (int, error) {
	return len(text), w.session.write(w.to, string(text))
}

// Warn writes a line to stderr, under the program's name.
func (p *PendingSession) Warn(message string) { p.PrintErr("ssm-gatewayd: " + message + "\n") }

// Exit ends the session with a status.
func (p *PendingSession) Exit(status uint32) {
	p.Begin()
	go p.AwaitClose()
	_, _ = p.Channel.SendRequest("exit-status", false, ssh.Marshal(ExitStatus{Status: status}))
	_ = p.Channel.Close()
}

// menuTimeout ends a menu that somebody has walked away from.
const menuTimeout = 10 * time.Minute

// Pick shows a menu on the client's terminal. Any change of its size is kept for whoever takes over.
func (p *PendingSession) Pick(ctx context.Context, heading string, choices []picker.Choice) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, menuTimeout, errMenuTimeout)
	var size atomic.Pointer[WindowChange]
	noPixels := make([]byte, pixelSizeBytes)
	size.Store(&WindowChange{Columns: p.terminal.Columns, Rows: p.terminal.Rows, Rest: noPixels})
	resized := make(chan struct{}, 1)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		p.watchSize(ctx, &size, resized)
	}()

	screen := picker.Screen{
		In: p.Channel, Out: p.Channel, Resized: resized,
		Size: func() (width, height int) { return int(size.Load().Columns), int(size.Load().Rows) },
	}
	chosen, err := screen.Pick(ctx, heading, choices)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel()
	<-watched
	p.answered = append(p.answered, &ssh.Request{Type: "window-change", Payload: ssh.Marshal(size.Load())})
	return chosen, err
}

// pixelSizeBytes is the width and height in pixels that end a window-change. They may be zero.
const pixelSizeBytes = 8

var errMenuTimeout = errors.New("nothing was chosen in time")

func (p *PendingSession) watchSize(ctx context.Context, size *atomic.Pointer[WindowChange], resized chan<- struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case message, open := <-p.messages:
			if !open {
				return
			}
			var payload WindowChange
			isResize := message.Type == "window-change" && ssh.Unmarshal(message.Payload, &payload) == nil
			_ = message.Reply(isResize, nil)
			if !isResize {
				continue
			}
			size.Store(&payload)
			select {
			case resized <- struct{}{}:
			default:
			}
		}
	}
}
