package sshd

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// sessions opens the sessions of a login.
type sessions struct {
	*client
	login     *upstreamLogin
	forwarder *forwarder
	notices   disconnectNotices
}

// open relays a session to its end. It returns an error only if it has not answered the opening.
func (s *sessions) open(opening ssh.NewChannel, channel access.Channel) error {
	upstream, err := s.login.get()
	if s.access.Ended() {
		return nil // The connection is being closed, which is answer enough.
	}
	if err != nil {
		return err
	}
	client, instance, err := sshconn.Forward(opening, upstream.Client, nil)
	if err != nil {
		return nil // The opening has been answered.
	}
	// The disconnect notice comes from another goroutine than the output and its end.
	ordered := sshconn.Ordered(client.Channel)
	session := &session{
		sessions:   s,
		upstream:   upstream,
		channel:    sshconn.NewMetered(ordered, s.bytes),
		instance:   instance.Channel,
		notice:     s.notices.add(ordered.Stderr()),
		readerGone: make(chan struct{}),
		asked:      access.Session{Channel: channel, Login: upstream},
		recorder:   s.access.NewRecorder(),
	}
	defer session.notice.remove()
	session.run(client.Requests, instance.Requests)
	return nil
}

// A session is a shell, command or subsystem, relayed between two channels.
type session struct {
	*sessions
	upstream *access.Login
	channel  *sshconn.Metered // the client's
	instance ssh.Channel
	recorder *access.Recorder
	outputs  sync.WaitGroup
	notice   *disconnectNotice
	// readerGone is closed when the client says that nothing reads its stdout any more.
	readerGone chan struct{}
	// closedHere is set when the gateway closes the instance's channel, so that no exit is to be expected.
	closedHere atomic.Bool

	// mu guards the rest, which no longer changes once over is set. It is held while a
	// client's request is under way, so that the reply comes before the close.
	mu       sync.Mutex
	asked    access.Session
	terminal sshconn.Terminal
	started  bool
	over     bool
	files    *access.FileAudit
	refused  bool // by the instance, after the start was audited
	// releaseUnrecorded is set for a session that has started without a recording.
	releaseUnrecorded func()
}

func (s *session) run(fromClient, fromInstance <-chan *ssh.Request) {
	go sshconn.Discard(s.channel.Stderr())
	timeout := time.AfterFunc(sshconn.StartTimeout, s.closeIfUnstarted)
	defer timeout.Stop()
	go s.relayClientMessages(fromClient)
	exitMessage := s.relayInstanceMessages(fromInstance)
	s.finish(exitMessage)
}

func (s *session) closeIfUnstarted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started || s.refused {
		s.closeInstance()
	}
}

func (s *session) closeInstance() {
	s.closedHere.Store(true)
	_ = s.instance.Close()
}

// relayClientMessages passes on known requests, in order, until the client closes the channel.
func (s *session) relayClientMessages(messages <-chan *ssh.Request) {
	noteReaderGone := sync.OnceFunc(func() { close(s.readerGone) })
	for message := range messages {
		// This counts even after the command has ended, when its output may still be waiting.
		if message.Type == "eow@openssh.com" {
			noteReaderGone()
		}
		s.mu.Lock()
		ok := s.passOnLocked(message)
		_ = message.Reply(ok, nil)
		if sshconn.StartsSession(message) && !message.WantReply && !s.started {
			// Nothing else would tell the client that it was refused.
			s.closeInstance()
		}
		s.mu.Unlock()
	}
	// A running command still gets what the client sent before it closed.
	if s.isRunning() {
		s.channel.AwaitEndOfInput(s.access.Context())
	}
	s.closeInstance()
}

func (s *session) isRunning() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.started && !s.refused && !s.over
}

func (s *session) passOnLocked(message *ssh.Request) bool {
	if s.over || !s.admitLocked(message) {
		return false
	}
	accepted, err := s.instance.SendRequest(message.Type, message.WantReply, message.Payload)
	if !sshconn.StartsSession(message) {
		return accepted
	}
	if message.WantReply && !accepted && err == nil {
		s.noteRefusalLocked()
		return false
	}
	// Data is not relayed earlier, because sshd drops input that comes before the start.
	s.relayDataLocked()
	return accepted
}

var errInstanceRefused = errors.New("the instance refused the request")

// noteRefusalLocked lets the client try something else on the channel, as PuTTY does when there is
// no sftp subsystem. A channel has one recording, so a recorded start gets no second try.
func (s *session) noteRefusalLocked() {
	if s.releaseUnrecorded == nil {
		s.refused = true
		return
	}
	s.access.CloseChannel(s.asked, access.Outcome{Err: errInstanceRefused})
	s.releaseUnrecorded()
	s.releaseUnrecorded = nil
	s.started = false
}

// admitLocked reports whether a request may go to the instance, and takes note of what it changes.
func (s *session) admitLocked(message *ssh.Request) bool {
	switch message.Type {
	case "env", "signal", "break", "keepalive@openssh.com", "eow@openssh.com":
		return true
	case "pty-req":
		return s.admitTerminalLocked(message)
	case "window-change":
		return s.admitResizeLocked(message)
	case "auth-agent-req@openssh.com":
		return s.forwarder.allow(s.upstream, agentForward, s.asked)
	case "x11-req":
		return s.forwarder.allow(s.upstream, x11Forward, s.asked)
	}
	if !sshconn.StartsSession(message) || s.started {
		return false
	}
	return s.startLocked(message) == nil
}

func (s *session) admitTerminalLocked(message *ssh.Request) bool {
	if !s.access.Permits("pty") {
		s.access.Decline(s.asked, "the certificate does not permit a terminal")
		return false
	}
	if s.started {
		return false
	}
	s.asked.HasTerminal = true
	s.notice.hasTerminal.Store(true)
	return ssh.Unmarshal(message.Payload, &s.terminal) == nil
}

func (s *session) admitResizeLocked(message *ssh.Request) bool {
	var size sshconn.WindowChange
	if ssh.Unmarshal(message.Payload, &size) != nil {
		return false
	}
	s.terminal.Columns = size.Columns
	s.terminal.Rows = size.Rows
	return s.recorder.Resize(size.Columns, size.Rows) == nil
}

// startLocked opens any recording and writes the audit line, before the instance hears of the start.
func (s *session) startLocked(message *ssh.Request) error {
	var payload sshconn.Command
	if message.Type != "shell" {
		if err := ssh.Unmarshal(message.Payload, &payload); err != nil {
			return err
		}
	}
	s.asked.Kind = message.Type
	s.asked.Command = payload.Command
	if err := s.access.DenyIfExpired(s.asked); err != nil {
		return err
	}
	if err := s.access.AdmitCommand(s.asked); err != nil {
		s.notice.send(err)
		return err
	}

	if allowed := s.asked.Unrecorded(); allowed(s.access.Config()) {
		s.releaseUnrecorded = s.access.Require(allowed)
	} else if err := s.startRecordingLocked(); err != nil {
		return err
	}
	s.started = true
	return s.access.OpenSession(s.asked)
}

func (s *session) startRecordingLocked() error {
	header := recording.Header{Width: s.terminal.Columns, Height: s.terminal.Rows}
	header.Env.Term = s.terminal.Term
	err := s.recorder.Start(&s.asked, header)
	if err != nil {
		// The recorder has ended the connection. OpenSSH would give up at the request's refusal
		// without showing the reason, so the request gets no answer.
		_ = s.conn.Wait()
	}
	return err
}

// greetLocked shows the instance's banner, in the first session that can, and any notice of a recording. Both go to
// stderr, since stdout may carry a protocol, and neither counts as output.
func (s *session) greetLocked() {
	text := s.recorder.Notice(s.asked.HasTerminal)
	if s.asked.HasTerminal || s.software.PrintsBanners() {
		text = s.login.banner.Take() + text
	}
	_, _ = io.WriteString(s.channel.Channel.Stderr(), sshconn.LineEnds(text, s.asked.HasTerminal))
}

func (s *session) relayDataLocked() {
	s.greetLocked()
	s.files = s.access.AuditFiles(s.asked)
	client := relay.End{From: relay.Source(s.channel), To: s.files.TapOutput(s.recorder.Tee(s.channel))}
	instance := relay.End{From: relay.Source(s.instance), To: s.files.TapInput(s.recorder.TeeInput(s.instance))}
	copying := relay.Start(client, instance)
	go func() {
		<-copying.InputDone()
		_ = s.instance.CloseWrite()
	}()
	s.outputs.Go(func() { <-copying.ReplyDone() })
	stderr := s.recorder.Tee(s.channel.Stderr())
	s.outputs.Go(func() { _ = relay.Copy(stderr, s.instance.Stderr()) })

	if s.software.OutlastsEndOfOutput() {
		go s.passEarlyEndOfOutput()
	}
}
