package term

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// refreshInterval keeps a line from flickering.
const refreshInterval = 200 * time.Millisecond

// A Line is a terminal's last line, which is rewritten with no escape sequence.
type Line struct {
	File  *os.File
	width int // of the text that is showing
}

// Show replaces the text, and leaves the cursor at its start. An empty text erases it.
func (l *Line) Show(text string) {
	if text == "" && l.width == 0 {
		return
	}
	line := []rune(text)
	if columns, _, err := term.GetSize(int(l.File.Fd())); err == nil && columns > 0 {
		line = line[:min(len(line), columns-1)] // A line that wraps cannot be erased.
	}
	_, _ = fmt.Fprintf(l.File, "\r%-*s\r", l.width, string(line))
	l.width = len(line)
}

// Refresh shows the latest text a few times a second, until stop erases it.
func Refresh(ctx context.Context, text func() string, show func(string)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		for pace.Sleep(ctx, refreshInterval) == nil {
			show(text())
		}
	})
	return func() {
		cancel()
		showing.Wait()
		show("")
	}
}
