package execute

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"

	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// input is what the commands get on their stdin.
type input struct {
	// spool holds all of it, so that every machine gets the same and none a part. It is nil if they get none.
	spool *bounded.TempFile
	size  int64
	// known ends when the commands' input may, if they get none.
	known context.Context
}

// openInput reads given to its end, unless it is nil.
func openInput(ctx context.Context, given io.Reader, tell func(...string)) (in input, err error) {
	if given == nil {
		return input{known: untilInputIsKnown(ctx, tell)}, nil
	}
	if file, ok := given.(*os.File); ok && term.IsTerminal(file) {
		tell("reading the input from the terminal, up to its end")
	}
	if in.spool, err = bounded.NewTempFile(); err == nil {
		in.size, err = copyUntil(ctx, in.spool, given)
	}
	if err != nil {
		in.discard()
		return in, &hint.Error{
			Problem: "nothing was run: cannot take in all of the input: " + err.Error(),
			Hint:    "--stdin keeps it in a temporary file, and TMPDIR says where.",
		}
	}
	return in, nil
}

// copyUntil leaves a read behind if ctx ends, since one of stdin cannot be cancelled.
func copyUntil(ctx context.Context, to io.Writer, from io.Reader) (int64, error) {
	var size int64
	copied := make(chan error, 1)
	go func() {
		var err error
		size, err = io.Copy(to, from)
		copied <- err
	}()
	select {
	case err := <-copied:
		return size, err
	case <-ctx.Done():
		return 0, each.WhyStopped(ctx)
	}
}

func (in input) discard() {
	if in.spool != nil {
		in.spool.Discard()
	}
}

// isUnread reports whether there is input that no command will get.
func (in input) isUnread() bool { return in.spool == nil && stdio.InputWaiting() }

// feed ends a command's input only once it has had all of it. As under ssh, it need not read it all.
func (in input) feed(ctx context.Context, channel ssh.Channel, fail func(error)) {
	if in.spool == nil {
		select {
		case <-in.known.Done():
			_ = channel.CloseWrite()
		case <-ctx.Done():
		}
		return
	}
	_, err := io.Copy(channel, io.NewSectionReader(in.spool, 0, in.size))
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		fail(unread)
	} else if err == nil {
		_ = channel.CloseWrite()
	}
}

// errInput is for input that no command will get. One that expects it would go on with none, and empty a file.
func errInput(outcome string) *hint.Error {
	return &hint.Error{
		Problem: outcome + "there is input on stdin, and exec gives its command none",
		Hint:    "--stdin gives it to every machine. If the input is not for the command, add </dev/null.",
	}
}

// untilInputIsKnown returns a context that ends once stdin has ended or holds data. Until then, as under ssh, a
// command's own input stays open. Otherwise one that reads it would succeed before a slow producer's first byte.
func untilInputIsKnown(ctx context.Context, tell func(...string)) context.Context {
	const poll, warnAfter = 50 * time.Millisecond, 30 * time.Second
	pending, known := context.WithCancel(ctx)
	go func() {
		defer known()
		for waited := time.Duration(0); stdio.InputMayCome() && pace.Sleep(ctx, poll) == nil; waited += poll {
			if waited == warnAfter {
				tell("stdin is an open pipe, so a command that reads its input waits for that to close; </dev/null avoids it")
			}
		}
	}()
	return pending
}
