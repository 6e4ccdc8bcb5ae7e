package datachannel

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Shell is what a shell or command session needs. Every field is optional.
type Shell struct {
	// Stderr and OnExit are called from Read, in order with the data.
	Stderr io.Writer
	OnExit func(code int)

	// DataKey calls KMS's GenerateDataKey for 64 bytes. A challenge that is not
	// empty must go into the encryption context.
	DataKey func(ctx context.Context, keyID, challenge string) (key, encryptedKey []byte, err error)
}

// Resize sets the size of a shell's terminal.
func (c *Conn) Resize(columns, rows int) error {
	return c.sendControl(payloadSize, fmt.Appendf(nil, `{"cols":%d,"rows":%d}`, columns, rows))
}

// Disconnect ends the current connection of a forwarding session with an agent too
// old to multiplex. The next data opens another.
func (c *Conn) Disconnect() error { return c.sendControl(payloadFlag, flagPayload(flagDisconnect)) }

func (c *Conn) sendControl(t payloadType, payload []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if err := c.writeErrorLocked(); err != nil {
			return err
		}
		if c.out.queuedBytes <= maxQueued {
			break
		}
		c.changed.Wait()
	}
	c.out.control(t, payload)
	if t == payloadSize {
		c.lastSize = payload
	}
	c.wakeWriter()
	return nil
}

// dispatchLocked passes on a frame that is not data. It gives up c.mu meanwhile.
func (c *Conn) dispatchLocked(s segment) {
	c.mu.Unlock()
	defer c.mu.Lock()
	shell := c.config.Shell
	switch {
	case s.payloadType == payloadFlag && bytes.Equal(s.bytes, flagPayload(flagPortRefused)):
		c.config.OnPortRefused()
	case s.payloadType == payloadStderr && shell != nil && shell.Stderr != nil:
		_, _ = shell.Stderr.Write(s.bytes)
	case s.payloadType == payloadExitCode && shell != nil && shell.OnExit != nil:
		text := strings.TrimPrefix(strings.TrimSpace(string(s.bytes)), "EXIT_CODE:")
		if code, err := strconv.Atoi(strings.TrimSpace(text)); err == nil {
			shell.OnExit(code)
		}
	}
}
