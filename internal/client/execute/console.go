package execute

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// writeTimeout is how long a write may take once the run has been stopped. A pager may never read it.
const writeTimeout = time.Second

// console is our stdout and stderr, shared by all jobs. A write waits for a slow reader, which
// in turn slows the commands. One that fails stops the run.
type console struct {
	stdout, stderr *outlet

	life  context.Context
	abort context.CancelCauseFunc
	// mu covers both outlets, since they may be one pipe, in which long writes would mix.
	mu sync.Mutex
}

// An outlet is one of the console's streams.
type outlet struct {
	console    *console
	to         io.Writer
	isTerminal bool
	err        error // the first failure, after which nothing is written
}

func newConsole(ctx context.Context, abort context.CancelCauseFunc, stdout, stderr io.Writer) *console {
	c := &console{life: ctx, abort: abort}
	c.stdout = &outlet{console: c, to: stdout, isTerminal: isTerminal(stdout)}
	c.stderr = &outlet{console: c, to: stderr, isTerminal: isTerminal(stderr)}
	return c
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// tell prints lines of our own.
func (c *console) tell(lines ...string) {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("ssm-proxy: " + line + "\n")
	}
	_ = c.stderr.write([]byte(text.String())) // The outlet keeps the failure.
}

// failure returns why some output was not written.
func (c *console) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.stdout.err, c.stderr.err)
}

var errStuck = errors.New("nothing is reading it")

// write writes all of text, with nothing in between.
func (o *outlet) write(text []byte) error {
	return o.writeFrom(func(to io.Writer) error {
		_, err := to.Write(text)
		return err
	})
}

// writeFrom is write for a text that is made piece by piece.
func (o *outlet) writeFrom(produce func(io.Writer) error) error {
	o.console.mu.Lock()
	defer o.console.mu.Unlock()
	if o.err != nil {
		return o.err
	}
	err := produce(heldOutlet{o})
	if err == nil {
		return nil
	}
	failure := &relay.OutputError{Err: err}
	o.err = report.Explain(stdio.Explain(failure))
	if stdio.OutputClosed(failure) {
		o.err = &hint.Error{Problem: "the reader of the output has gone", Hint: errInterrupted.Hint}
	}
	o.console.abort(o.err)
	return o.err
}

// A heldOutlet writes for whoever holds the console's lock.
type heldOutlet struct{ *outlet }

// Write lets a run that has been stopped end, even if its reader never reads again.
func (o heldOutlet) Write(text []byte) (int, error) {
	if len(text) == 0 {
		return 0, nil
	}
	text = bytes.Clone(text) // The write may outlive this call.
	var n int
	var err error
	written := make(chan struct{})
	go func() {
		n, err = o.to.Write(text)
		close(written)
	}()
	select {
	case <-written:
		return n, err
	case <-o.console.life.Done():
	}
	select {
	case <-written:
		return n, err
	case <-time.After(writeTimeout):
		return 0, errStuck
	}
}
