package plugin

import (
	"context"
	"io"
	"os"
	"os/signal"
	"time"

	"golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/halfclose"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

const (
	// replyQuiet is how long a shell may be silent once its input has ended.
	replyQuiet = 2 * time.Second

	sizePoll = 200 * time.Millisecond
	// The official plugin's size for a terminal that has none.
	defaultColumns, defaultRows = 300, 100
)

// relayShell passes on what the caller types, and types nothing itself.
func (s *session) relayShell(conn *proxy.Conn) error {
	ctx, stop := context.WithCancel(s.life)
	defer stop()
	reply := &halfclose.Reply{To: os.Stdout}

	if conn.Handshake().SessionType == "NonInteractiveCommands" {
		// It has no terminal, and runs to its end whatever our input does.
		go func() { _, _ = io.Copy(conn, s.input) }()
	} else {
		// Only stdin's mode is changed: Ansible depends on what its pty does to our output.
		saved, notTerminal := term.MakeRaw(int(s.input.Fd()))
		if notTerminal == nil {
			defer func() { _ = term.Restore(int(s.input.Fd()), saved) }()
			defer interpretEscapes()()
		}
		size := sendSize(conn, [2]int{})
		go func() {
			for ticker := time.NewTicker(sizePoll); ctx.Err() == nil; <-ticker.C {
				size = sendSize(conn, size)
			}
		}()
		close(s.keysRelayed)
		go s.relayKeySignals(conn)
		go func() {
			keys := keyboard{escapes: notTerminal == nil}
			if quit, err := keys.relay(conn, s.input); quit || err == nil && reply.Await(ctx, conn.Sync, replyQuiet) == nil {
				stop()
			}
		}()
	}

	shown := make(chan error, 1)
	go func() {
		_, err := io.Copy(reply, conn)
		shown <- err
	}()
	select {
	case err := <-shown:
		return err
	case <-ctx.Done():
		return nil
	}
}

// sendSize sends the terminal's size if it is not the last one sent, and returns it.
func sendSize(conn *proxy.Conn, last [2]int) [2]int {
	columns, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || columns == 0 || rows == 0 {
		columns, rows = defaultColumns, defaultRows
	}
	if [2]int{columns, rows} != last {
		_ = conn.Resize(columns, rows)
	}
	return [2]int{columns, rows}
}

// relayKeySignals serves a caller whose terminal is not our stdin, and so still
// turns control keys into signals.
func (s *session) relayKeySignals(conn *proxy.Conn) {
	for sig := range controlKeys {
		signal.Notify(s.keySignals, sig)
	}
	for sig := range s.keySignals {
		_, _ = conn.Write([]byte{controlKeys[sig]})
	}
}

// keyboard relays typing. On a terminal, ~. at the start of a line ends the session,
// as in ssh: every other key goes to the instance, which may be out of reach.
type keyboard struct {
	escapes   bool
	midLine   bool
	heldTilde bool
}

func (k *keyboard) relay(to io.Writer, from io.Reader) (quit bool, err error) {
	buffer := make([]byte, 1024)
	for {
		n, readErr := from.Read(buffer)
		typed := buffer[:n]
		if string(typed) == "\n" {
			typed = []byte("\r") // as Windows shells need
		}
		if k.escapes {
			if typed, quit = k.filter(typed); quit {
				return true, nil
			}
		}
		if _, err := to.Write(typed); err != nil || readErr != nil {
			return false, err
		}
	}
}

func (k *keyboard) filter(typed []byte) (passed []byte, quit bool) {
	for _, key := range typed {
		held := k.heldTilde
		k.heldTilde = key == '~' && !k.midLine
		k.midLine = key != '\r' && key != '\n'
		switch {
		case held && key == '.':
			return passed, true
		case held && key != '~':
			passed = append(passed, '~', key)
		case !k.heldTilde:
			passed = append(passed, key)
		}
	}
	return passed, false
}
