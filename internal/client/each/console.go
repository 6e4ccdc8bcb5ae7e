package each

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

	"github.com/ssm-proxy/ssm-proxy/internal/client/term"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// writeTimeout is how long a write may take once the run has been stopped. A pager may never read it.
const writeTimeout = time.Second

// A Console is our stdout and stderr, shared by all jobs. A write waits for a slow reader, which
// in turn slows the commands. One that fails stops the run.
type Console struct {
	Stdout, Stderr *Outlet

	life  context.Context
	abort context.CancelCauseFunc
	// mu covers both outlets, since they may be one pipe, in which long writes would mix.
	mu     sync.Mutex
	status term.Line
	// midLine says that the text on the terminal lacks its line end, so that the status would overwrite it.
	midLine bool
}

// An Outlet is one of the console's streams.
type Outlet struct {
	console    *Console
	to         io.Writer
	isTerminal bool
	err        error // the first failure, after which nothing is written
}

func newConsole(ctx context.Context, abort context.CancelCauseFunc, stdout, stderr io.Writer) *Console {
	c := &Console{life: ctx, abort: abort}
	c.Stdout = &Outlet{console: c, to: stdout, isTerminal: isTerminal(stdout)}
	c.Stderr = &Outlet{console: c, to: stderr, isTerminal: isTerminal(stderr)}
	c.status.File, _ = stderr.(*os.File)
	return c
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(file)
}

// Tell prints lines of our own.
func (c *Console) Tell(lines ...string) {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("ssm-proxy: " + line + "\n")
	}
	_ = c.Stderr.write([]byte(text.String())) // The outlet keeps the failure.
}

// showStatus replaces the line below all other output, on a terminal. Any write erases it.
func (c *Console) showStatus(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.showStatusLocked(text)
}

func (c *Console) showStatusLocked(text string) {
	if c.Stderr.isTerminal && c.Stderr.err == nil && !c.midLine {
		c.status.Show(text)
	}
}

// failure returns why some output was not written.
func (c *Console) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.Stdout.err, c.Stderr.err)
}

var errStuck = errors.New("nothing is reading it")

// write writes all of text, with nothing in between.
func (o *Outlet) write(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	return o.WriteFrom(func(to io.Writer) error {
		_, err := to.Write(text)
		return err
	})
}

// WriteFrom is write for a text that is made piece by piece.
func (o *Outlet) WriteFrom(produce func(io.Writer) error) error {
	o.console.mu.Lock()
	defer o.console.mu.Unlock()
	if o.err != nil {
		return o.err
	}
	o.console.showStatusLocked("")
	err := produce(heldOutlet{o})
	if err == nil {
		return nil
	}
	failure := &relay.OutputError{Err: err}
	o.err = report.Explain(stdio.Explain(failure))
	if stdio.OutputClosed(failure) {
		o.err = &hint.Error{Problem: "the reader of the output has gone", Hint: HintCheck}
	}
	o.console.abort(o.err)
	return o.err
}

// A heldOutlet writes for whoever holds the console's lock.
type heldOutlet struct{ *Outlet }

// Write lets a run that has been stopped end, even if its reader never reads again.
func (o heldOutlet) Write(text []byte) (int, error) {
	if len(text) == 0 {
		return 0, nil
	}
	if o.isTerminal {
		o.console.midLine = text[len(text)-1] != '\n'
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
