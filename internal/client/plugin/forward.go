package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

func (s *session) forward(conn *ssm.Conn) error {
	listeners, err := s.listen(conn.Handshake())
	if err != nil {
		fix := "Choose another local port or socket."
		if os.Getenv(bindVariable) != "" {
			fix += " " + bindVariable + " must be an address of this machine, with no port."
		}
		return &hint.Error{Problem: "cannot " + err.Error(), Hint: fix}
	}
	defer listeners.Close()
	tunnel, err := forward.NewTunnel(conn.Conn, &s.refusals, s.env.Options.ReplyWait)
	if err != nil {
		return err
	}
	accepted := "Connection accepted for session %s.\n"
	if tunnel.Multiplexed() {
		accepted = "\nConnection accepted for session [%s]\n"
		s.say("Waiting for connections...\n")
	}

	accepting, stopAccepting := context.WithCancel(s.life)
	defer stopAccepting()
	var first sync.Once
	served := make(chan struct{})
	go func() {
		defer close(served)
		listeners.Serve(accepting, func(local forward.Local) {
			first.Do(func() { s.say(accepted, s.sessionID) })
			s.carry(tunnel, local)
		})
	}()
	select {
	case <-s.life.Done():
		s.say("Terminate signal received, exiting.\n")
		defer func() { _ = tunnel.Close() }()
		time.AfterFunc(forward.StopGrace, func() { _ = tunnel.Close() })
	case <-tunnel.Done():
		err = tunnel.Err()
		if errors.Is(err, forward.ErrSessionEnded) {
			err = nil
		}
	}
	stopAccepting()
	<-served
	return err
}

// carry relays one connection. Refusals and the session's end have lines of their own.
func (s *session) carry(tunnel *forward.Tunnel, local forward.Local) {
	if tunnel.Clogged() {
		// Only the caller can start another session.
		s.warn("a new connection has to wait", forward.ErrClogged)
	}
	err := tunnel.Carry(s.life, local)
	if errors.Is(err, forward.ErrUndelivered) {
		s.lostUpload.Store(true)
	} else if err == nil || s.life.Err() != nil || tunnel.Err() != nil || errors.Is(err, datachannel.ErrRefused) {
		return
	}
	if _, silent := errors.AsType[*relay.SilenceError](err); silent {
		err = &hint.Error{Problem: err.Error(), Hint: "For a slower server, set a longer SSM_PROXY_REPLY_WAIT."}
	}
	s.warn("closed a connection", err)
}

func (s *session) listen(agent datachannel.Handshake) (forward.Listeners, error) {
	if path := agent.LocalSocket; path != "" {
		removeStaleSocket(path)
		listener, err := net.Listen("unix", path)
		if err == nil {
			s.say("Unix socket %s opened for sessionId %s.\n", path, s.sessionID)
		}
		return forward.Listeners{listener}, err
	}
	port, err := strconv.ParseUint(cmp.Or(agent.LocalPort, "0"), 10, 16)
	if err != nil {
		return nil, fmt.Errorf("listen on %q, which is not a port", agent.LocalPort)
	}
	listeners, err := forward.Listen(bindAddress(), int(port))
	if err == nil {
		s.say("Port %d opened for sessionId %s.\n", listeners.Port(), s.sessionID)
	}
	return listeners, err
}

// bindVariable is for a container, whose loopback cannot be reached from outside it.
const bindVariable = "SSM_PROXY_BIND"

// bindAddress takes the same forms as the BIND of a forward's -L.
func bindAddress() string {
	bind := cmp.Or(os.Getenv(bindVariable), "localhost")
	if bind == "*" {
		return ""
	}
	if bare := strings.Trim(bind, "[]"); bare != "" {
		return bare
	}
	return bind
}

// removeStaleSocket removes only a socket, and only one that nobody listens on.
func removeStaleSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := net.Dial("unix", path); err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}
