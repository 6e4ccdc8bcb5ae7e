package datachannel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gorilla/websocket"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// outage is a time without a working websocket. It lasts through websockets that
// open but die before anything arrives on them.
type outage struct {
	attempts int
	length   time.Duration
	cause    error
}

// run serves one websocket after another until the stream ends.
func (c *Conn) run(ws *websocket.Conn, streamURL string) {
	defer close(c.stopped)
	defer func() { _ = c.terminate() }()

	var current outage
	for resumed := false; ; resumed = true {
		opened := time.Now()
		s := c.serve(ws, resumed)
		if c.life.Err() != nil {
			return
		}
		c.config.Logger.Info("lost the websocket", zap.Error(s.cause))
		lasted := time.Since(opened)
		switch {
		case s.heard && lasted >= tick:
			current = outage{}
		case s.heardAgent:
			// Keep backing off, or a service that hangs up at once would be hammered.
			current.length = 0
		default:
			current.length += min(lasted, deadTicks*tick)
		}
		current.cause = s.cause

		var err error
		if ws, streamURL, err = c.resume(streamURL, &current); err != nil {
			err = incomplete(fmt.Errorf("lost the connection to AWS: %w", err))
			if errors.Is(err, ErrSessionGone) {
				c.endedByAWS(err)
			} else {
				c.fail(err)
			}
			return
		}
		c.config.Logger.Info("resumed the session", zap.Int("attempts", current.attempts))
	}
}

func (c *Conn) resume(streamURL string, current *outage) (*websocket.Conn, string, error) {
	if c.config.Resume == nil {
		return nil, "", current.cause
	}
	for {
		left := c.config.ResumeTimeout - current.length
		if left <= 0 {
			return nil, "", fmt.Errorf("no resume within %v: %w", c.config.ResumeTimeout, current.cause)
		}
		delay := min(retryDelay(current.attempts), left)
		if err := pace.Sleep(c.life, delay); err != nil {
			return nil, "", err
		}
		current.attempts++

		started := time.Now()
		ws, nextURL, err := c.attemptResume(streamURL, min(attemptTimeout, max(left-delay, maxRetryDelay)))
		if err == nil || errors.Is(err, ErrCannotResume) || c.life.Err() != nil {
			current.length += delay
			return ws, nextURL, err
		}
		c.config.Logger.Debug("cannot resume yet", zap.Error(err))
		// Capped, so that time for which the process was stopped does not count.
		current.length += delay + min(time.Since(started), attemptTimeout)
		current.cause = err
	}
}

func (c *Conn) attemptResume(streamURL string, timeout time.Duration) (*websocket.Conn, string, error) {
	ctx, cancel := context.WithTimeout(c.life, timeout)
	defer cancel()
	ticket, err := c.config.Resume(ctx)
	if err != nil {
		return nil, "", err
	}
	if ticket.URL == "" {
		ticket.URL = streamURL
	}
	ws, err := c.open(ctx, ticket)
	return ws, ticket.URL, err
}

// retryDelay is zero at first. Its jitter spreads out the sessions that one
// outage cut together.
func retryDelay(attempts int) time.Duration {
	limit := pace.Exponential{First: firstRetryDelay, Max: maxRetryDelay}.Delay(attempts)
	return pace.Jitter(limit/2, limit*9/10)
}
