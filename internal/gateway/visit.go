package gateway

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/picker"
)

// A visit is a session that has been accepted before its destination is known. It is an opening
// again for whoever takes it over, who is then given the client's requests from the first.
type visit struct {
	ssh.NewChannel
	channel  ssh.Channel
	messages <-chan *ssh.Request

	// answered are the requests before the start, in a form that needs no reply.
	answered []*ssh.Request
	start    *ssh.Request
	terminal *ptyPayload // nil if there is none
}

// maxEarlyBytes bounds what a visit keeps of the requests before its start. Each counts for at least minRequestBytes.
const (
	maxEarlyBytes   = 64 << 10
	minRequestBytes = 128
)

// receive accepts a session, and reads it up to its start. It returns nil if the client leaves first.
func receive(opening ssh.NewChannel, mayHaveTerminal bool) *visit {
	channel, messages, err := opening.Accept()
	if err != nil {
		return nil
	}
	v := &visit{NewChannel: opening, channel: channel, messages: messages}
	timeout := time.AfterFunc(startTimeout, func() { _ = channel.Close() })
	defer timeout.Stop()
	kept := 0
	for message := range messages {
		if startsSession(message) {
			v.start = message
			return v
		}
		kept += minRequestBytes + len(message.Type) + len(message.Payload)
		_ = message.Reply(kept <= maxEarlyBytes && v.keep(message, mayHaveTerminal), nil)
	}
	_ = channel.Close()
	return nil
}

func (v *visit) keep(message *ssh.Request, mayHaveTerminal bool) bool {
	if message.Type == "pty-req" {
		var payload ptyPayload
		if !mayHaveTerminal || ssh.Unmarshal(message.Payload, &payload) != nil {
			return false
		}
		v.terminal = &payload
	}
	v.answered = append(v.answered, &ssh.Request{Type: message.Type, Payload: message.Payload})
	return true
}

// command returns the words of the command that the client asked for, if it asked for one.
func (v *visit) command() []string {
	var payload commandPayload
	if v.start.Type != "exec" || ssh.Unmarshal(v.start.Payload, &payload) != nil {
		return nil
	}
	return strings.Fields(payload.Command)
}

// begin tells the client that its session has started, after which it sends input.
func (v *visit) begin() {
	_ = v.start.Reply(true, nil)
	v.start = &ssh.Request{Type: v.start.Type, Payload: v.start.Payload}
}

// Accept hands the session over.
func (v *visit) Accept() (ssh.Channel, <-chan *ssh.Request, error) {
	replayed := make(chan *ssh.Request)
	go func() {
		defer close(replayed)
		for _, message := range append(v.answered, v.start) {
			replayed <- message
		}
		for message := range v.messages {
			replayed <- message
		}
	}()
	return v.channel, replayed, nil
}

// Reject can only say why, since the session has been accepted.
func (v *visit) Reject(_ ssh.RejectionReason, message string) error {
	v.warn(message)
	v.exit(statusNotRun)
	return nil
}

func (v *visit) print(to io.Writer, text string) error {
	if v.terminal != nil {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	_, err := io.WriteString(to, text)
	return err
}

func (v *visit) warn(message string) { _ = v.print(v.channel.Stderr(), "ssm-gatewayd: "+message+"\n") }

func (v *visit) exit(status uint32) {
	v.begin()
	go ssh.DiscardRequests(v.messages)
	_, _ = v.channel.SendRequest("exit-status", false, ssh.Marshal(exitStatusPayload{Status: status}))
	_ = v.channel.Close()
}

// pick shows a menu on the client's terminal. Any change of its size is kept for whoever takes over.
func (v *visit) pick(ctx context.Context, heading string, choices []picker.Choice) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, menuTimeout, errMenuTimeout)
	var size atomic.Pointer[windowChangePayload]
	noPixels := make([]byte, pixelSizeBytes)
	size.Store(&windowChangePayload{Columns: v.terminal.Columns, Rows: v.terminal.Rows, Rest: noPixels})
	resized := make(chan struct{}, 1)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		v.watchSize(ctx, &size, resized)
	}()

	screen := picker.Screen{
		In: v.channel, Out: v.channel, Resized: resized,
		Size: func() (width, height int) { return int(size.Load().Columns), int(size.Load().Rows) },
	}
	chosen, err := screen.Pick(ctx, heading, choices)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel()
	<-watched
	v.answered = append(v.answered, &ssh.Request{Type: "window-change", Payload: ssh.Marshal(size.Load())})
	return chosen, err
}

// pixelSizeBytes is the width and height in pixels that end a window-change. They may be zero.
const pixelSizeBytes = 8

var errMenuTimeout = errors.New("nothing was chosen in time")

func (v *visit) watchSize(ctx context.Context, size *atomic.Pointer[windowChangePayload], resized chan<- struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case message, open := <-v.messages:
			if !open {
				return
			}
			var payload windowChangePayload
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
