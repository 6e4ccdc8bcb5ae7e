// Package term talks to the person at the keyboard, even when stdin and
// stdout carry something else.
package term

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	xterm "golang.org/x/term"
)

// IsTerminal reports whether file is a terminal.
func IsTerminal(file *os.File) bool { return xterm.IsTerminal(int(file.Fd())) }

// Terminal is the process's controlling terminal.
type Terminal struct {
	In, Out *os.File
}

// Open fails if there is no terminal.
func Open() (*Terminal, error) {
	inName, outName := "/dev/tty", "/dev/tty"
	if runtime.GOOS == "windows" {
		inName, outName = "CONIN$", "CONOUT$"
	}
	in, err := os.OpenFile(inName, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	out, err := os.OpenFile(outName, os.O_RDWR, 0)
	if err != nil {
		_ = in.Close()
		return nil, err
	}
	return &Terminal{In: in, Out: out}, nil
}

// Close closes both files.
func (t *Terminal) Close() error { return errors.Join(t.In.Close(), t.Out.Close()) }

// Ask reads one line, unless ctx ends first. It leaves echo on, so that no exit can leave the terminal broken.
func (t *Terminal) Ask(ctx context.Context, prompt string) (string, error) {
	if _, err := fmt.Fprint(t.Out, prompt); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(t.lines(ctx)).ReadString('\n')
	return strings.TrimSpace(line), err
}
