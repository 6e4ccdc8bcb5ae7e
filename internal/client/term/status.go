package term

import (
	"fmt"
	"time"
)

// Status is one line on the terminal that is rewritten while something takes
// time. With no terminal it shows nothing. Its zero value is ready for use.
type Status struct {
	terminal *Terminal
	restore  func()
	since    time.Time
}

// Show replaces the line, and adds the time since the first call.
func (s *Status) Show(text string) {
	if s.since.IsZero() {
		s.start()
	}
	if s.terminal != nil {
		_, _ = fmt.Fprintf(s.terminal.Out, "\r%s (%v)\x1b[K", text, time.Since(s.since).Round(time.Second))
	}
}

func (s *Status) start() {
	s.since = time.Now()
	if terminal, err := Open(); err == nil {
		s.terminal = terminal
		s.restore = interpretEscapes(terminal.Out)
	}
}

// Clear erases the line.
func (s *Status) Clear() {
	if s.terminal != nil {
		_, _ = fmt.Fprint(s.terminal.Out, "\r\x1b[K")
		s.restore()
		_ = s.terminal.Close()
	}
	*s = Status{}
}
