package gateway

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// sessions opens the sessions of a login. Its only state is its farewells.
type sessions struct {
	client    *client
	life      *lifetime
	config    currentConfig
	auditor   *auditor
	claims    *claims
	login     *upstreamLogin
	forwarder *forwarder
	archive   *recording.Archive
	metrics   *metrics
	logger    *zap.Logger

	farewells farewells
}

// open relays a session to its end. It returns an error only if it has not answered the opening.
func (s *sessions) open(opening ssh.NewChannel, channel sshRequest) error {
	upstream, err := s.login.get()
	if s.life.ended() {
		return nil // The connection is being closed, which is answer enough.
	}
	if err != nil {
		return err
	}
	client, instance, err := repeatOpening(opening, upstream.conn, nil)
	if err != nil {
		return nil // The opening has been answered.
	}
	// The farewell comes from another goroutine than the output and its end.
	ordered := newOrderedChannel(client.Channel)
	session := &session{
		sessions:   s,
		upstream:   upstream,
		channel:    newMeteredChannel(ordered, s.metrics),
		instance:   instance.Channel,
		farewell:   s.farewells.add(ordered.Stderr()),
		readerGone: make(chan struct{}),
		asked:      sessionRequest{sshRequest: channel, login: upstream.request},
		recorder: &recorder{
			archive:      s.archive,
			connectionID: s.client.connectionID,
			life:         s.life,
			metrics:      s.metrics,
			logger:       s.logger,
		},
	}
	defer session.farewell.remove()
	session.run(client.messages, instance.messages)
	return nil
}

// A session is a shell, command or subsystem, relayed between two channels.
type session struct {
	*sessions
	upstream *upstream
	channel  *meteredChannel // the client's
	instance ssh.Channel
	recorder *recorder
	outputs  sync.WaitGroup
	farewell *farewell
	// readerGone is closed when the client says that nothing reads its stdout any more.
	readerGone chan struct{}
	// closedHere is set when the gateway closes the instance's channel, so that no exit is to be expected.
	closedHere atomic.Bool

	// mu guards the rest, which no longer changes once over is set. It is held while a
	// client's request is under way, so that the reply comes before the close.
	mu          sync.Mutex
	asked       sessionRequest
	terminal    ptyPayload
	hasTerminal bool
	started     bool
	over        bool
	files       *fileAudit
	refused     bool // by the instance, after the start was audited
	// releaseClaim is set for a session that has started without a recording.
	releaseClaim func()
}

func (s *session) run(fromClient, fromInstance <-chan *ssh.Request) {
	go discard(s.channel.Stderr())
	timeout := time.AfterFunc(startTimeout, s.closeIfUnstarted)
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
	for message := range messages {
		// This counts even after the command has ended, when its output may still be waiting.
		if message.Type == "eow@openssh.com" && !isClosed(s.readerGone) {
			close(s.readerGone)
		}
		s.mu.Lock()
		ok := s.passOnLocked(message)
		_ = message.Reply(ok, nil)
		if startsSession(message) && !message.WantReply && !s.started {
			// Nothing else would tell the client that it was refused.
			s.closeInstance()
		}
		s.mu.Unlock()
	}
	// A running command still gets what the client sent before it closed.
	if s.isRunning() {
		s.channel.awaitEndOfInput(s.life.ctx)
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
	if !startsSession(message) {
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
	if s.releaseClaim == nil {
		s.refused = true
		return
	}
	s.auditor.closeChannel(s.asked, outcome{err: errInstanceRefused})
	s.releaseClaim()
	s.releaseClaim = nil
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
	if !startsSession(message) || s.started {
		return false
	}
	return s.startLocked(message) == nil
}

func (s *session) admitTerminalLocked(message *ssh.Request) bool {
	if !s.client.identity.Permits("pty") {
		s.auditor.decline(s.asked, "the certificate does not permit a terminal")
		return false
	}
	s.hasTerminal = true
	s.farewell.hasTerminal.Store(true)
	if s.started {
		return false
	}
	return ssh.Unmarshal(message.Payload, &s.terminal) == nil
}

func (s *session) admitResizeLocked(message *ssh.Request) bool {
	var size windowChangePayload
	if ssh.Unmarshal(message.Payload, &size) != nil {
		return false
	}
	s.terminal.Columns = size.Columns
	s.terminal.Rows = size.Rows
	return s.recorder.resize(size.Columns, size.Rows) == nil
}

// startLocked opens any recording and writes the audit line, before the instance hears of the start.
func (s *session) startLocked(message *ssh.Request) error {
	var payload commandPayload
	if message.Type != "shell" {
		if err := ssh.Unmarshal(message.Payload, &payload); err != nil {
			return err
		}
	}
	s.asked.kind = message.Type
	s.asked.command = payload.Command
	if err := s.client.expired(s.config()); err != nil {
		return s.auditor.deny(s.asked, err.Error())
	}

	// sshd starts sftp through the user's shell, so with a terminal it could be anything.
	plainSFTP := message.Type == "subsystem" && payload.Command == "sftp" && !s.hasTerminal
	mayGoUnrecorded := func(cfg *config.Config) bool { return plainSFTP || !s.upstream.terms(cfg).Record }
	if mayGoUnrecorded(s.config()) {
		s.releaseClaim = s.claims.hold(mayGoUnrecorded)
	} else if err := s.startRecordingLocked(); err != nil {
		return err
	}
	s.started = true
	return s.auditor.openChannel(s.asked)
}

func (s *session) startRecordingLocked() error {
	header := recording.Header{
		Width:   s.terminal.Columns,
		Height:  s.terminal.Rows,
		Command: s.asked.command,
		Title:   fmt.Sprintf("%s as %s on %s", s.client.identity.User, s.upstream.osUser, s.upstream.instance.ID),
	}
	header.Env.Term = s.terminal.Term
	place, err := s.recorder.start(recording.Session{
		ID:        recording.ID(s.client.connectionID, s.asked.channel),
		User:      s.client.identity.User,
		Header:    header,
		MayOutrun: s.config().Recordings.MayOutrun(s.hasTerminal),
	})
	if err != nil {
		// The recorder has ended the connection. OpenSSH would give up at the request's refusal
		// without showing the reason, so the request gets no answer.
		_ = s.client.conn.Wait()
		return err
	}
	s.asked.recording = place
	return nil
}

// noticeLocked returns the words that tell the user of a recording. They go to stderr, since
// stdout may carry a protocol.
func (s *session) noticeLocked() string {
	switch {
	case s.asked.recording == "" || !s.config().Recordings.Announces(s.hasTerminal):
		return ""
	case s.hasTerminal:
		return forTerminal(recordingNotice)
	}
	return recordingNotice
}

// bannerLocked returns the instance's banner, if this session is the one to show it.
func (s *session) bannerLocked() string {
	if s.hasTerminal {
		return forTerminal(s.upstream.banner.take())
	}
	if s.client.printsBanners() {
		return s.upstream.banner.take()
	}
	return ""
}

func (s *session) relayDataLocked() {
	_, _ = io.WriteString(s.channel.Stderr(), s.bannerLocked()+s.noticeLocked())
	s.files = s.auditor.auditFiles(s.asked)
	client := relay.End{From: relay.Source(s.channel), To: s.files.tapOutput(s.recorder.tee(s.channel))}
	instance := relay.End{From: relay.Source(s.instance), To: s.files.tapInput(s.instance)}
	copying := relay.Start(client, instance)
	go func() {
		<-copying.InputDone()
		_ = s.instance.CloseWrite()
	}()
	s.outputs.Go(func() { <-copying.ReplyDone() })
	stderr := s.recorder.tee(s.channel.meteredStderr())
	s.outputs.Go(func() { _ = relay.Copy(stderr, s.instance.Stderr()) })

	if s.client.outlastsEndOfOutput() {
		go s.passEarlyEndOfOutput()
	}
}
