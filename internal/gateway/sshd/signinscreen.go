package sshd

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

// A signInScreen is the one session that a signInConn may have.
type signInScreen struct{ *sshconn.PendingSession }

// openSignInScreen waits for a shell or a command, and gives any other channel to other, which must not block. It
// calls interrupt when the client leaves or presses Ctrl-C.
func openSignInScreen(
	channels <-chan ssh.NewChannel, other func(ssh.NewChannel), interrupt func(),
) (_ signInScreen, ok bool) {
	sessions := make(chan ssh.NewChannel, 1)
	go func() {
		defer close(sessions)
		taken := false
		for opening := range channels {
			if taken || opening.ChannelType() != "session" {
				other(opening)
				continue
			}
			taken = true
			sessions <- opening
		}
	}()
	opening, ok := <-sessions
	if !ok {
		return signInScreen{}, false
	}
	session := sshconn.Receive(opening, true)
	if session == nil {
		return signInScreen{}, false
	}
	if session.Kind() == "subsystem" {
		session.Decline()
		<-sessions // The client leaves, or the handshake's deadline passes.
		return signInScreen{}, false
	}
	session.Begin()
	screen := signInScreen{session}
	if !screen.isForJob() {
		go watchForCtrlC(session.Channel, interrupt)
	}
	go sshconn.Discard(session.Channel.Stderr())
	go func() {
		session.AwaitClose()
		interrupt()
	}()
	if session.Kind() == "exec" && !screen.isForJob() {
		// A RemoteCommand that is set for every host must not keep someone from signing in.
		session.Warn("this is a sign-in, so the command will not be run.")
	}
	return screen, true
}

func (s signInScreen) isForJob() bool {
	command, _, _ := strings.Cut(strings.TrimSpace(s.Command()), " ")
	return command == "token"
}

// maxToken is several times any CI service's.
const maxToken = 16 << 10

// readToken is bounded in time by the handshake's deadline.
func (s signInScreen) readToken() (string, error) {
	const usage = auth.Refusal("token takes one token, of up to 16 KiB, on its input, and no argument")
	if strings.TrimSpace(s.Command()) != "token" {
		return "", usage
	}
	content, err := bounded.ReadAll(s.Channel, "the token", maxToken)
	if token := strings.TrimSpace(string(content)); err == nil && token != "" {
		return token, nil
	}
	return "", usage
}

func (s signInScreen) say(line string) { _ = s.Print(line + "\n") }

// finish ends the session, with success only if err is nil.
func (s signInScreen) finish(err error) {
	if err != nil {
		s.Warn(err.Error() + ".")
		s.Exit(statusFailed)
		return
	}
	s.Exit(0)
}

// watchForCtrlC is needed because ssh passes the key on from a terminal. The end of input interrupts nothing.
func watchForCtrlC(input io.Reader, interrupt func()) {
	const ctrlC = 3
	buffer := make([]byte, 1024)
	for {
		n, err := input.Read(buffer)
		if bytes.IndexByte(buffer[:n], ctrlC) >= 0 {
			interrupt()
		}
		if err != nil {
			return
		}
	}
}

// maxSignInInput is far more than a sign-in needs. No user's budget covers this input.
const maxSignInInput = 128 << 10

// A cappedConn is a socket whose input can be limited once the handshake has shown that it is for a sign-in.
type cappedConn struct {
	net.Conn
	capped   atomic.Bool
	received int // since the cap was set; only the reader uses it
}

func (c *cappedConn) Read(p []byte) (int, error) {
	if c.received > maxSignInInput {
		return 0, errors.New("too much input for a sign-in")
	}
	n, err := c.Conn.Read(p)
	if c.capped.Load() {
		c.received += n
	}
	return n, err
}
