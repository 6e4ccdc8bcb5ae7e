package term

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	xterm "golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/picker"
)

// Pick runs [picker.Screen.Pick] on the terminal. However it ends, it restores the terminal's mode.
func (t *Terminal) Pick(ctx context.Context, heading string, choices []picker.Choice) (int, error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	restore, err := t.makeRaw()
	defer func() { restore() }()
	if err != nil {
		return 0, err
	}
	screen := picker.Screen{Out: t.Out, Size: t.size, Resized: watchSize(ctx)}
	screen.In, screen.CancelRead = t.keys(ctx)
	screen.Suspend = func() (err error) {
		restore()
		stopJob()
		restore, err = t.makeRaw()
		return err
	}
	return screen.Pick(ctx, heading, choices)
}

// makeRaw returns a usable restore even if it fails.
func (t *Terminal) makeRaw() (restore func(), err error) {
	in := int(t.In.Fd())
	saved, err := xterm.MakeRaw(in)
	if err != nil {
		return func() {}, err
	}
	restoreOutput := interpretEscapes(t.Out)
	return func() {
		restoreOutput()
		_ = xterm.Restore(in, saved)
	}, nil
}

func (t *Terminal) size() (width, height int) {
	width, height, _ = xterm.GetSize(int(t.Out.Fd()))
	return width, height
}
