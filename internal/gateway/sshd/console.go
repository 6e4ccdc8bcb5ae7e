package sshd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

// printLink runs the command console. It returns an error only if it has not finished the session.
func (m *menu) printLink(session *sshconn.PendingSession, channel access.Channel, words []string) error {
	return m.runOwn(session, channel, true, func(ctx context.Context, asked access.OwnCommand, out operate.Output) int {
		return operate.Execute(ctx, words, out, consoleCommand(func(*cobra.Command, []string) error {
			switch cfg := m.access.Config(); {
			case m.server.ConsoleLink == nil || cfg.Console == nil:
				return errors.New("this gateway has no console")
			case cfg.IsWorkload(m.access.User):
				return m.access.Deny(asked, "the console is for people")
			}
			token, err := auth.IssueLink(ctx, m.server.Records, m.access.Identity)
			if err != nil {
				return m.access.FailQuietly(asked, "the link cannot be stored", err)
			}
			_, err = fmt.Fprintln(out.Out, m.server.ConsoleLink(token))
			return err
		}))
	})
}

func consoleCommand(run func(*cobra.Command, []string) error) *cobra.Command {
	return &cobra.Command{
		Use: "console", Short: "Print a link that signs a browser in, once and within a minute",
		Example: "  ssh GATEWAY console", Args: usage.Arguments(0, 0), RunE: run,
	}
}

// Connect returns an SSH client of the gateway's own, for someone whom the console has authenticated. All that the
// client does takes the same path as over the network. The end of ctx ends the connection, and done is closed once
// that is in the records.
func (s *Server) Connect(ctx context.Context, who access.Principal) (_ *ssh.Client, done <-chan struct{}, _ error) {
	near, far := bufferedPipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		defer func() { _ = far.Close() }()
		config := &ssh.ServerConfig{Config: login.ServerAlgorithms(), ServerVersion: sshVersion, NoClientAuth: true}
		config.AddHostKey(s.HostKeys[0])
		inflow := budget.NewInflow(far)
		inflow.EndIfStalled = true
		h := &handshake{connectionID: access.NewID(), who: who, socket: &sshconn.CountedConn{Conn: inflow}, inflow: inflow}
		var err error
		if h.conn, h.channels, h.requests, err = ssh.NewServerConn(h.socket, config); err == nil {
			s.serve(ctx, h)
		}
	}()
	conn, channels, requests, err := ssh.NewClientConn(near, "", &ssh.ClientConfig{
		User: who.Route, HostKeyCallback: ssh.FixedHostKey(s.HostKeys[0].PublicKey()),
	})
	if err != nil {
		return nil, nil, err
	}
	return ssh.NewClient(conn, channels, requests), served, nil
}

// bufferedPipe holds one write in each direction, since both ends of SSH begin by writing.
func bufferedPipe() (near, far net.Conn) {
	near, nearInside := net.Pipe()
	far, farInside := net.Pipe()
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pass(nearInside, farInside)
	go pass(farInside, nearInside)
	return near, far
}
