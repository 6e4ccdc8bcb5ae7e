package term

import (
	"context"
	"io"
	"os"
	"time"
	"unicode/utf16"

	"golang.org/x/sys/windows"
)

// watchSize has no signal to wait for. The picker takes the new size at the next key.
func watchSize(context.Context) <-chan struct{} { return nil }

// stopJob does nothing, since Windows has no job control.
func stopJob() {}

// interpretEscapes makes the console act on escape sequences.
func interpretEscapes(out *os.File) (restore func()) {
	return addMode(out, windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
}

// RawOutput makes the console show what a remote terminal sends as a raw terminal would. Full-screen
// programs rely on a line feed that keeps its column.
func RawOutput(out *os.File) (restore func()) {
	return addMode(out, windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING|windows.DISABLE_NEWLINE_AUTO_RETURN)
}

func addMode(out *os.File, added uint32) (restore func()) {
	console := windows.Handle(out.Fd())
	var mode uint32
	if windows.GetConsoleMode(console, &mode) != nil {
		return func() {}
	}
	_ = windows.SetConsoleMode(console, mode|added)
	return func() { _ = windows.SetConsoleMode(console, mode) }
}

// lines returns a reader for a question's answer, which fails once ctx has ended.
func (t *Terminal) lines(ctx context.Context) io.Reader { return consoleLines{ctx, t.In} }

// keys returns a reader for a console in raw mode. Its reads cannot be cancelled.
func (t *Terminal) keys(context.Context) (in io.Reader, cancel func()) { return Keys(t.In), nil }

type consoleLines struct {
	ctx  context.Context
	file *os.File
}

func (in consoleLines) Read(buffer []byte) (int, error) {
	defer context.AfterFunc(in.ctx, func() { endInput(in.file) })()
	return in.file.Read(buffer)
}

// endInput ends any read that is under way, and all later ones. Close alone would wait for a line, and
// take it from the user's shell.
func endInput(in *os.File) {
	console := windows.Handle(in.Fd())
	closed := make(chan error, 1)
	go func() { closed <- in.Close() }()
	for {
		select {
		case <-closed:
			return
		case <-time.After(cancelPoll):
			_ = windows.CancelIoEx(console, nil)
		}
	}
}

// cancelPoll repeats a cancellation, which does nothing to a read that is just about to begin.
const cancelPoll = 10 * time.Millisecond

// Keys returns a reader for a terminal in raw mode. A console's own takes Ctrl-Z for the end of input.
func Keys(in *os.File) io.Reader {
	if !IsTerminal(in) {
		return in
	}
	return &consoleKeys{console: windows.Handle(in.Fd())}
}

type consoleKeys struct {
	console windows.Handle
	unread  []byte
	half    []uint16 // the first half of a character, if a read has ended there
}

func (k *consoleKeys) Read(buffer []byte) (int, error) {
	// Ctrl-Break ends a read with nothing.
	for len(k.unread) == 0 {
		var units [1024]uint16
		var count uint32
		if err := windows.ReadConsole(k.console, &units[0], uint32(len(units)), &count, nil); err != nil {
			return 0, err
		}
		k.decode(units[:count])
	}
	count := copy(buffer, k.unread)
	k.unread = k.unread[count:]
	return count, nil
}

func (k *consoleKeys) decode(units []uint16) {
	const firstHalves, halfMask = 0xd800, 0xfc00
	units = append(k.half, units...)
	k.half = nil
	if last := len(units) - 1; last >= 0 && units[last]&halfMask == firstHalves {
		k.half = []uint16{units[last]}
		units = units[:last]
	}
	k.unread = []byte(string(utf16.Decode(units)))
}
