package datachannel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// Close ends the session. It first delivers what was written, for as long as
// that makes progress every 2 s and the write deadline allows, and reports what
// it could not deliver. The rest takes at most 1.2 s. Later calls return the
// same result.
func (c *Conn) Close() error { return c.close() }

// ClosedByAWS reports whether the service has said that the session is over. It does so when the
// destination closes, at an administrator's request, and at the account's time limits.
func (c *Conn) ClosedByAWS() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closedByAWS || errors.Is(c.err, ErrSessionGone)
}

func (c *Conn) shutDown() error {
	c.mu.Lock()
	c.closing = true
	c.changed.Broadcast()
	c.lingerLocked()
	undelivered := c.out.undelivered

	// Either way of ending the session may be closed to us: the API by a policy
	// or expired credentials, the channel by the network. So use both at once.
	go func() {
		if c.terminate() == nil && c.config.Terminate != nil {
			c.fail(net.ErrClosed)
		}
	}()
	told := c.sendTerminateFlagLocked()
	c.endLocked(net.ErrClosed)
	c.mu.Unlock()

	<-c.stopped
	terminateErr := c.terminate()
	if terminateErr != nil && !told {
		c.config.OnLeftOpen(terminateErr)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.in.close()
	c.out.close()
	c.readDeadline.Clear()
	c.writeDeadline.Clear()
	if undelivered > 0 {
		return incomplete(errUndelivered(undelivered))
	}
	if terminateErr != nil && !told {
		return fmt.Errorf("the session may still be open: %w", terminateErr)
	}
	return nil
}

// lingerLocked waits for what was written to be delivered, as long as that makes progress.
func (c *Conn) lingerLocked() {
	var giveUp pace.Deadline
	defer giveUp.Clear()
	lastDelivered := int64(-1)
	for c.out.undelivered > 0 && c.err == nil && !c.writeDeadline.Passed() {
		if c.out.delivered != lastDelivered {
			lastDelivered = c.out.delivered
			wait := closeLinger
			if !c.out.holdFrom.IsZero() {
				wait += earlyDataHoldSSH
			}
			giveUp.Set(time.Now().Add(wait), c.changed.Wake)
		}
		if giveUp.Passed() {
			return
		}
		c.changed.Wait()
	}
}

// sendTerminateFlagLocked asks the agent to end the session, and reports whether the session
// is known to be ending.
func (c *Conn) sendTerminateFlagLocked() bool {
	sendFlag := c.err == nil && c.portSession && c.agent.AgentNewerThan(terminateFlagAfter)
	if sendFlag {
		c.out.abandon()
		c.out.control(payloadFlag, flagPayload(flagTerminate))
		c.wakeWriter()
	}
	// What is left to send may also be the refusal of a handshake.
	var giveUp pace.Deadline
	giveUp.Set(time.Now().Add(terminateFlagTimeout), c.changed.Wake)
	defer giveUp.Clear()
	for !c.out.idle() && c.err == nil && !giveUp.Passed() {
		c.changed.Wait()
	}
	if sendFlag && c.out.idle() {
		return true
	}
	return c.closedByAWS || errors.Is(c.err, ErrSessionGone)
}

func (c *Conn) callTerminate() error {
	if c.config.Terminate == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), terminateTimeout)
	defer cancel()
	err := c.config.Terminate(ctx)
	c.config.Logger.Debug("terminated the session", zap.Error(err))
	return err
}

// endLocked records why the stream is over; the first reason stands.
func (c *Conn) endLocked(err error) {
	if c.err == nil {
		c.err = err
		c.stop()
		c.changed.Broadcast()
	}
}

func (c *Conn) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLocked(err)
}

// endedByAWS ends the stream of a session that is over. The pace of an upload may be why.
func (c *Conn) endedByAWS(endErr error) {
	c.mu.Lock()
	unexpected := c.err == nil && !c.closing
	uploading := c.out.undelivered > baseFrameSize && c.out.delivered < provenUpload
	fast := unexpected && uploading && c.out.pacer.wasFast(time.Now())
	undelivered := c.out.undelivered
	// SSH hangs up on a frame that the agent has delivered twice, and AWS then gives no reason.
	_, hasReason := errors.AsType[*ClosedError](endErr)
	doubled := fast && !hasReason && time.Since(c.out.repeatAckedAt) < settleTicks*tick
	c.mu.Unlock()
	switch {
	case doubled:
		endErr = incomplete(errDoubled)
	case fast:
		if errors.Is(endErr, io.EOF) {
			endErr = incomplete(errUndelivered(undelivered))
		}
		endErr = &FastUploadError{Err: endErr}
		c.config.OnFrameEvent(FastUploadEnded) // first, since a reader that has the error may exit at once
	}
	c.fail(endErr)
}

var errDoubled = errors.New("the session ended just after data had to be resent, " +
	"probably because the agent's connection to AWS broke and it delivered a frame twice")

// closeErrorLocked returns the error that Read is to give after a channel_closed frame.
func (c *Conn) closeErrorLocked(reason string, now time.Time) error {
	// Typing ahead of a shell's exit is no loss, and a forward's connections have ends of their own.
	oneStream := c.portSession && !c.agent.Forwarding
	var loss error
	switch {
	case c.in.hasGap():
		loss = errors.New("the session ended while a frame was missing")
	case c.command.inDoubt() && c.agent.SessionType == "NonInteractiveCommands":
		loss = errors.New("the agent may have stopped reading the command's output when the session was interrupted")
	case c.catchUp.mayLackTail(now):
		loss = errors.New("the session ended just after the connection to AWS was restored")
	case c.lateness.mayLackTail(now):
		loss = errors.New("the session ended while the agent was behind with its data")
	case c.out.paused && c.dataArrived && now.Sub(c.pausedAt) >= tick, now.Sub(c.returnedAt) < settleTicks*tick,
		c.out.inertOverdue(now):
		// A pause at the very end may be only the agent hanging up.
		loss = errors.New("the session ended while the agent was away")
	case oneStream && !c.dataArrived && c.out.delivered == 0 && reason == "":
		return ErrRefused
	case oneStream && c.out.undelivered > 0:
		loss = errUndelivered(c.out.undelivered)
	}
	switch {
	case reason != "" && loss != nil:
		return incomplete(&ClosedError{Reason: reason})
	case reason != "":
		return &ClosedError{Reason: reason}
	case loss != nil:
		return incomplete(loss)
	}
	return io.EOF
}

func errUndelivered(bytes int64) error {
	return fmt.Errorf("the session ended before the agent acknowledged the last %d bytes", bytes)
}

// once is [sync.OnceValue] on channels. Waiting on a mutex would stop fake time in
// the tests of any program that closes a stream.
func once(f func() error) func() error {
	var started atomic.Bool
	var err error
	done := make(chan struct{})
	return func() error {
		if started.CompareAndSwap(false, true) {
			err = f()
			close(done)
		}
		<-done
		return err
	}
}
