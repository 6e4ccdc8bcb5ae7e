package console

import (
	"context"
	"os"
	"os/signal"
	"time"

	"golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// sizePoll is for terminals that signal no change in size. It is too short to notice.
const sizePoll = 200 * time.Millisecond

type terminalSize struct{ columns, rows int }

// defaultSize is the official plugin's size for a terminal that has none.
var defaultSize = terminalSize{columns: 300, rows: 100}

func currentSize() terminalSize {
	columns, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || columns == 0 || rows == 0 {
		return defaultSize
	}
	return terminalSize{columns, rows}
}

// followSize sends the terminal's size, and then each change to it until ctx ends.
func followSize(ctx context.Context, conn *ssm.Conn) {
	resized := make(chan os.Signal, 1)
	var poll <-chan time.Time
	if !notifyResize(resized) && term.IsTerminal(int(os.Stdout.Fd())) {
		poll = time.Tick(sizePoll)
	}
	sent := currentSize()
	_ = conn.Resize(sent.columns, sent.rows)
	go func() {
		defer signal.Stop(resized)
		for {
			select {
			case <-resized:
			case <-poll:
			case <-ctx.Done():
				return
			}
			if size := currentSize(); size != sent {
				sent = size
				_ = conn.Resize(size.columns, size.rows)
			}
		}
	}()
}
