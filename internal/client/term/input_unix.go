//go:build unix

package term

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// inputPoll is too short for a typist to notice.
const inputPoll = 10 * time.Millisecond

// lines returns a reader for a question's answer, which fails once ctx has ended.
func (t *Terminal) lines(ctx context.Context) io.Reader { return polledInput{ctx, t.In} }

// keys returns a reader for a terminal in raw mode, and a function that interrupts its reads.
func (t *Terminal) keys(ctx context.Context) (in io.Reader, cancel func()) {
	ctx, cancel = context.WithCancel(ctx)
	return polledInput{ctx, t.In}, cancel
}

// polledInput never blocks in a read, since on macOS nothing would end one: kqueue and poll refuse
// /dev/tty, so neither a deadline nor Close has any effect. The file must be our own, and not
// an inherited one, because it is made non-blocking.
type polledInput struct {
	ctx  context.Context
	file *os.File
}

func (in polledInput) Read(buffer []byte) (int, error) {
	for in.ctx.Err() == nil {
		n, err := in.readWaiting(buffer)
		switch {
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			time.Sleep(inputPoll)
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
	return 0, context.Cause(in.ctx)
}

// readWaiting takes only what has been typed already.
func (in polledInput) readWaiting(buffer []byte) (n int, err error) {
	raw, err := in.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(descriptor uintptr) {
		if err = unix.SetNonblock(int(descriptor), true); err == nil {
			n, err = unix.Read(int(descriptor), buffer)
		}
	})
	return n, errors.Join(closed, err)
}
