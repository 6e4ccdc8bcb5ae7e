package connect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// sshExitTime is how long to wait for ssh to exit when the stream may have been cut short. sshd closes after
// ssh's disconnect message, and that close may reach us before ssh has exited. If ssh exits by itself,
// it had all of its data. Otherwise it would still be waiting.
const sshExitTime = 2 * time.Second

// relay carries the stream to its end, and closes it.
func (c *connection) relay(ctx context.Context, to target.Target, tunnel *login.Tunnel, key heldKey) error {
	err := c.streams.Relay(ctx, tunnel)
	if errors.Is(err, datachannel.ErrIncomplete) && c.isSSH.Load() && pace.Sleep(ctx, sshExitTime) != nil {
		err = c.streams.Stopped(ctx)
	}
	err = c.failed("the connection to %s port %d failed", err)
	if err != nil && !errors.Is(err, report.ErrReported) {
		err = c.env.Out.Error(err)
		_ = tunnel.SetWriteDeadline(time.Now())
	}
	c.close(to, tunnel, key)
	return err
}

// close first closes the output, so that whoever reads it need not wait for the clean-up.
func (c *connection) close(to target.Target, tunnel *login.Tunnel, key heldKey) {
	c.env.Logger.Info("closing the session", zap.String("session", tunnel.ID()))
	stdio.CloseOutputs()
	go key.release()
	if err := tunnel.Close(); err != nil && !errors.Is(err, datachannel.ErrIncomplete) {
		c.env.Warn("cannot end session "+tunnel.ID(), to.Scope, err) // By now this reaches the log alone.
	}
}

// cannotConnect is nil once ssh has gone, since ssh has then said why.
func (c *connection) cannotConnect(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = c.streams.Stopped(ctx)
	}
	return c.failed("cannot connect to %s port %d", err)
}

func (c *connection) failed(format string, err error) error {
	if signal, ok := errors.AsType[*stdio.SignalError](err); ok {
		return report.Exit(signal.Status())
	}
	return c.env.FailedOn(fmt.Sprintf(format, c.destination.Host, c.port), c.query, err)
}
