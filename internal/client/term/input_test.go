//go:build unix

package term

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/ssm-proxy/ssm-proxy/internal/picker"
)

// A fakeTerminal is a terminal that Go's poller does not serve, as on macOS, with its keyboard and screen.
type fakeTerminal struct {
	*Terminal
	t        *testing.T
	keyboard *os.File
	screen   *bufio.Reader
	// next is whoever has the terminal afterwards.
	next *os.File
}

func newFakeTerminal(t *testing.T) fakeTerminal {
	keyboard, next, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	descriptor, err := syscall.Open(next.Name(), syscall.O_RDWR|syscall.O_NOCTTY|syscall.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	in := os.NewFile(uintptr(descriptor), next.Name())
	t.Cleanup(func() { _ = errors.Join(keyboard.Close(), next.Close(), in.Close()) })
	return fakeTerminal{&Terminal{In: in, Out: next}, t, keyboard, bufio.NewReader(keyboard), next}
}

// onSeeing acts once the screen shows a question mark.
func (d fakeTerminal) onSeeing(act func()) {
	go func() {
		_, _ = d.screen.ReadString('?')
		act()
		_, _ = io.Copy(io.Discard, d.screen)
	}()
}

func (d fakeTerminal) press(keys string) { _, _ = io.WriteString(d.keyboard, keys) }

func (d fakeTerminal) expectNoReadLeft() {
	d.press("for the shell\n")
	if line, err := bufio.NewReader(d.next).ReadString('\n'); line != "for the shell\n" {
		d.t.Errorf("the next program read %q, %v", line, err)
	}
}

func TestAskReadsOneLine(t *testing.T) {
	for keys, want := range map[string]error{" 123456\n": nil, "123456\x04\x04": io.EOF} {
		d := newFakeTerminal(t)
		d.onSeeing(func() { d.press(keys) })
		if answer, err := d.Ask(t.Context(), "code?"); answer != "123456" || !errors.Is(err, want) {
			t.Errorf("%q gave %q, %v", keys, answer, err)
		}
		d.expectNoReadLeft()
	}
}

func TestAskEndsWithItsContext(t *testing.T) {
	d := newFakeTerminal(t)
	ctx, cancel := context.WithCancel(t.Context())
	d.onSeeing(cancel)
	if answer, err := d.Ask(ctx, "code?"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %q, %v", answer, err)
	}
	d.expectNoReadLeft()
}

func TestPickLeavesNoReadBehind(t *testing.T) {
	for _, keys := range []string{"", "\x1b", "b\r"} {
		d := newFakeTerminal(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		d.onSeeing(func() {
			if d.press(keys); keys == "" {
				cancel()
			}
		})
		chosen, err := d.Pick(ctx, "which?", []picker.Choice{{Row: "a"}, {Row: "b"}})
		chooses := strings.HasSuffix(keys, "\r")
		if chooses && chosen != 1 || !chooses && !errors.Is(err, picker.ErrCancelled) {
			t.Errorf("%q gave %d, %v", keys, chosen, err)
		}
		d.expectNoReadLeft()
	}
}

func TestPickRedrawsAfterAResize(t *testing.T) {
	d := newFakeTerminal(t)
	go func() {
		_, _ = d.screen.ReadString('?')
		_ = syscall.Kill(os.Getpid(), syscall.SIGWINCH)
		d.onSeeing(func() { d.press("\r") })
	}()
	if _, err := d.Pick(t.Context(), "which?", []picker.Choice{{Row: "a"}}); err != nil {
		t.Error(err)
	}
}
