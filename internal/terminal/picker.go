package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"
)

// ErrCancelled reports that the user chose nothing.
var ErrCancelled = errors.New("nothing was chosen")

const (
	eraseBelow     = "\r\x1b[J"
	markPastes     = "\x1b[?2004h"
	markPastesStop = "\x1b[?2004l"
)

// Pick shows choices under a heading, narrows them as the user types, and returns the
// index of the one chosen. However it ends, it leaves the terminal as it was.
func (t *Terminal) Pick(ctx context.Context, heading string, choices []Choice) (int, error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	screen := Remote{In: t.keys(ctx), Out: t.Out, Size: t.size}
	p := &picker{ctx: ctx, screen: screen, menu: newMenu(heading, choices), resized: make(chan os.Signal, 1)}
	defer func() {
		stop()
		if p.reading != nil && keysEndWithContext {
			<-p.reading
		}
	}()
	notifyResize(p.resized)
	defer signal.Stop(p.resized)
	for {
		last, err := p.run(t)
		switch {
		case err != nil:
			return 0, err
		case last == choose:
			return p.menu.matches[p.menu.selected], nil
		case last != suspend:
			return 0, ErrCancelled
		}
		stopJob()
	}
}

// picker joins a menu to a terminal.
type picker struct {
	ctx     context.Context
	screen  Remote
	menu    *menu
	resized chan os.Signal
	reading chan readResult // Nil unless a read is under way.
}

type readResult struct {
	b   byte
	err error
}

// run holds the terminal until a key gives it up, and returns that key's action.
func (p *picker) run(t *Terminal) (action, error) {
	in := int(t.In.Fd())
	saved, err := term.MakeRaw(in)
	if err != nil {
		return ignore, err
	}
	restoreOutput := interpretEscapes(t.Out)
	defer func() {
		restoreOutput()
		_ = term.Restore(in, saved)
	}()
	return p.readKeys()
}

func (t *Terminal) size() (width, height int) {
	width, height, _ = term.GetSize(int(t.Out.Fd()))
	return width, height
}

// readKeys is run for a terminal that is in raw mode.
func (p *picker) readKeys() (action, error) {
	_, _ = fmt.Fprint(p.screen.Out, markPastes)
	defer func() { _, _ = fmt.Fprint(p.screen.Out, eraseBelow+markPastesStop) }()
	for {
		p.draw()
		pressed, err := readKey(p)
		switch {
		case err != nil:
			return ignore, err
		case pressed.action == cancel, pressed.action == suspend,
			pressed.action == choose && len(p.menu.matches) > 0,
			pressed.action == deleteOrCancel && len(p.menu.query) == 0:
			return pressed.action, nil
		}
		p.menu.press(pressed)
	}
}

func (p *picker) draw() {
	p.menu.resize(p.screen.Size())
	_, _ = fmt.Fprint(p.screen.Out, p.menu.draw())
}

func (p *picker) next() (byte, error) { return p.await(nil) }

func (p *picker) soon() (byte, error) { return p.await(time.After(escapeWait)) }

// await reads only when it is asked to, so that no read is left to take a byte from whoever has the terminal next.
func (p *picker) await(pause <-chan time.Time) (byte, error) {
	if p.reading == nil {
		p.reading = make(chan readResult, 1)
		go readByte(p.screen.In, p.reading)
	}
	for {
		select {
		case result := <-p.reading:
			p.reading = nil
			if p.ctx.Err() != nil {
				return 0, ErrCancelled
			}
			return result.b, result.err
		case <-p.resized:
			p.draw()
		case <-p.screen.Resized:
			p.draw()
		case <-pause:
			return 0, errPause
		case <-p.ctx.Done():
			return 0, ErrCancelled
		}
	}
}

func readByte(in io.Reader, result chan<- readResult) {
	var buffer [1]byte
	_, err := io.ReadFull(in, buffer[:])
	result <- readResult{buffer[0], err}
}
