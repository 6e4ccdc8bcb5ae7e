package sshd

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

// exitGrace lets the exit status, which usually follows the end of output at once, be sent first.
const exitGrace = 500 * time.Millisecond

// passEarlyEndOfOutput is for a command that closes its output and keeps running.
func (s *session) passEarlyEndOfOutput() {
	s.outputs.Wait()
	time.Sleep(exitGrace)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.over {
		_ = s.channel.CloseWrite()
	}
}

// relayInstanceMessages runs until the instance closes the channel. It keeps any exit
// message back, so that a client never sees success before all of the output.
func (s *session) relayInstanceMessages(messages <-chan *ssh.Request) (exitMessage *ssh.Request) {
	for message := range messages {
		switch message.Type {
		case "exit-status", "exit-signal":
			exitMessage = message
		case "xon-xoff":
			_, _ = s.channel.SendRequest(message.Type, false, message.Payload)
		case "eow@openssh.com":
			if s.software.IsOpenSSH() {
				_, _ = s.channel.SendRequest(message.Type, false, message.Payload)
			}
		}
		_ = message.Reply(false, nil)
	}
	return exitMessage
}

func (s *session) finish(exitMessage *ssh.Request) {
	s.mu.Lock()
	s.over = true
	s.mu.Unlock()
	if !s.awaitOutputs() {
		// Only closing the channel frees the writes that are stuck.
		s.closeClient(exitMessage)
		s.outputs.Wait()
	}

	s.files.End()
	err := s.recorder.Close(&s.asked)
	if err != nil {
		// The recorder has ended the connection, and the channel must not close before the client is told.
		s.notice.send(s.access.Cause())
	} else if exitMessage == nil {
		err = s.explainMissingExit()
	}
	if s.refused {
		err = errInstanceRefused
	}
	if s.started {
		outcome, exit := outcomeOf(s.channel, err), sshconn.ParseExit(exitMessage)
		outcome.ExitStatus, outcome.ExitSignal = exit.Status, exit.Signal
		s.access.CloseChannel(s.asked, outcome)
	}
	if err != nil {
		exitMessage = nil
	}
	// PuTTY and Dropbear take a channel that closes with no exit status for a success. So a session
	// that was cut short stays open until the connection drops, as it would with sshd.
	cutShort := exitMessage == nil && (s.access.Ended() || s.login.failure() != nil)
	if !cutShort {
		s.closeClient(exitMessage)
	}
	if s.releaseUnrecorded != nil {
		s.releaseUnrecorded()
	}
}

// awaitOutputs reports whether all the output has been written. When its stdout's reader goes,
// OpenSSH drops what it holds and never gives that room back, so the rest may be stuck for ever.
func (s *session) awaitOutputs() bool {
	written := make(chan struct{})
	go func() {
		s.outputs.Wait()
		close(written)
	}()
	select {
	case <-written:
		return true
	case <-s.readerGone:
	}
	for {
		_, before := s.channel.Bytes()
		select {
		case <-written:
			return true
		case <-time.After(exitGrace):
		}
		if _, after := s.channel.Bytes(); after == before {
			return false
		}
	}
}

// explainMissingExit tells the client what cut its session short, if anything did, and returns that.
func (s *session) explainMissingExit() error {
	if s.closedHere.Load() {
		return nil
	}
	cause := s.access.Cause()
	if cause == nil {
		lost := s.login.checkLoss(s.upstream)
		// The end of the connection may have come meanwhile, and is then what closed the login.
		cause = cmp.Or(s.access.Cause(), lost)
	}
	if cause == nil || errors.Is(cause, access.ErrClientLeft) {
		return nil
	}
	s.notice.send(cause)
	return cause
}

// closeClient passes on any exit message, and closes the client's channel. A second call does nothing.
func (s *session) closeClient(exitMessage *ssh.Request) {
	if exitMessage != nil {
		_, _ = s.channel.SendRequest(exitMessage.Type, false, exitMessage.Payload)
	}
	_ = s.channel.CloseWrite()
	_ = s.channel.Close()
}
