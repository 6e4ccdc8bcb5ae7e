// Package picker is a menu that narrows as the user types. It runs on a local terminal or over an SSH channel.
package picker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// ErrCancelled reports that the user chose nothing.
var ErrCancelled = errors.New("nothing was chosen")

const (
	eraseBelow     = "\r\x1b[J"
	markPastes     = "\x1b[?2004h"
	markPastesStop = "\x1b[?2004l"
)

// A Screen is a terminal in raw mode.
type Screen struct {
	In   io.Reader
	Out  io.Writer
	Size func() (width, height int)
	// Resized receives a value after the size has changed.
	Resized <-chan struct{}
	// Suspend, if set, handles Ctrl-Z. It returns when the menu is to be shown again.
	Suspend func() error
	// CancelRead, if set, interrupts a read of In. Without it, Pick may leave a read pending unless a choice was made.
	CancelRead func()
}

// Pick shows choices under a heading, narrows them as the user types, and returns the index of the one chosen.
// It erases the menu, and leaves unread what is typed after the choice.
func (s Screen) Pick(ctx context.Context, heading string, choices []Choice) (int, error) {
	// An endless paste must not fill our memory.
	const maxInput = 1 << 20
	s.In = io.LimitReader(s.In, maxInput)
	p := &picker{ctx: ctx, screen: s, menu: newMenu(heading, choices)}
	defer p.cancelRead()
	for {
		last, err := p.readKeys()
		switch {
		case err != nil:
			return 0, err
		case last == choose:
			return p.menu.matches[p.menu.selected], nil
		case last != suspend:
			return 0, ErrCancelled
		case s.Suspend != nil:
			if err := s.Suspend(); err != nil {
				return 0, err
			}
		}
	}
}

// picker joins a menu to a screen.
type picker struct {
	ctx     context.Context
	screen  Screen
	menu    *menu
	reading chan readResult // Nil unless a read is pending.
}

type readResult struct {
	b   byte
	err error
}

func (p *picker) cancelRead() {
	if p.reading != nil && p.screen.CancelRead != nil {
		p.screen.CancelRead()
		<-p.reading
	}
}

// readKeys shows the menu until a key closes it, and returns that key's action.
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

func (p *picker) soon() (byte, error) {
	// This tells the Esc key from the start of a sequence, which a slow link may deliver in pieces.
	const escapeTimeout = 150 * time.Millisecond
	return p.await(time.After(escapeTimeout))
}

// await reads one byte. It never reads ahead, which would take input from the next user of the terminal.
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
