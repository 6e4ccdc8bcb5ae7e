package sshd

import (
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
)

// handshakeTimeout leaves time to touch a security key. The SSH library sets no limit of its own.
const handshakeTimeout = 30 * time.Second

// maxAuthTries is generous, because an agent offers all of its keys and an offer guesses nothing.
const maxAuthTries = 12

const sshVersion = login.CompatibleVersion + " ssm-gatewayd"

// A handshake is a connection that has just authenticated.
type handshake struct {
	connectionID string
	who          access.Principal

	conn     *ssh.ServerConn
	channels <-chan ssh.NewChannel
	requests <-chan *ssh.Request
	socket   *sshconn.CountedConn
	inflow   *budget.Inflow
}

// authenticate returns nil, having closed the socket, unless the client proves a key that is
// someone's. A client that has come to sign a key in is served here, to the end.
func (s *Server) authenticate(ctx context.Context, socket net.Conn) *handshake {
	stopWatching := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stopWatching()
	admitted, release := s.admit(ctx, socket)
	if admitted == nil {
		_ = socket.Close()
		return nil
	}
	defer release()

	connectionID := access.NewID()
	var failure authFailure
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))
	inflow := budget.NewInflow(admitted)
	inflow.EndIfStalled = true
	input := &cappedConn{Conn: inflow}
	counted := &sshconn.CountedConn{Conn: input}
	conn, channels, requests, err := ssh.NewServerConn(counted, s.serverConfig(&failure))
	if err != nil {
		_ = socket.Close()
		if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
			failure.err = mismatch
		}
		if failure.err != nil && s.Access.Limits.AllowAnonymousDenial() {
			_ = s.Access.WriteAudit(failure.event(connectionID, admitted.RemoteAddr()))
		}
		return nil
	}
	if key, ok := conn.Permissions.ExtraData[signInKey{}].(ssh.PublicKey); ok {
		input.capped.Store(true)
		signIn := &signInConn{
			server: s, socket: socket, conn: conn, connectionID: connectionID, key: key, releaseHandshake: release,
		}
		signIn.serve(ctx, channels, requests)
		return nil
	}
	_ = socket.SetDeadline(time.Time{})

	identity := conn.Permissions.ExtraData[identityKey{}].(policy.Identity)
	return &handshake{
		connectionID: connectionID,
		who:          access.Principal{Identity: identity, Source: conn.RemoteAddr().String(), Route: conn.User()},
		conn:         conn, channels: channels, requests: requests, socket: counted, inflow: inflow,
	}
}

func (s *Server) serverConfig(failure *authFailure) *ssh.ServerConfig {
	keys := &keyChecker{server: s}
	config := &ssh.ServerConfig{
		Config:        login.ServerAlgorithms(),
		ServerVersion: sshVersion,
		MaxAuthTries:  maxAuthTries,
		PublicKeyAuthAlgorithms: []string{
			ssh.KeyAlgoED25519, ssh.KeyAlgoSKED25519, ssh.KeyAlgoSKECDSA256,
			ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
			ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
		},
		PreAuthConnCallback:       func(conn ssh.ServerPreAuthConn) { keys.conn = conn },
		BannerCallback:            keys.greet,
		PublicKeyCallback:         keys.offered,
		VerifiedPublicKeyCallback: keys.signed,
		AuthLogCallback:           failure.note,
	}
	s.addHostKeys(config)
	return config
}

// An offerError is the refusal of one key.
type offerError struct {
	key   ssh.PublicKey
	owner string // empty unless the key is a certificate that was once good
	error
}

func (e offerError) Unwrap() error { return e.error }

// An authFailure is the attempt that best explains why a handshake failed. The client has proved
// none of it, so it serves only the audit log. It belongs to the handshake's goroutine.
type authFailure struct {
	userName string
	err      error // nil if no attempt has failed
}

func (f *authFailure) note(meta ssh.ConnMetadata, method string, err error) {
	if method == "none" || err == nil {
		return
	}
	// An agent's other keys must not hide why the one that mattered failed.
	if f.err != nil && errors.Is(err, policy.ErrUnknownKey) {
		return
	}
	f.userName = meta.User()
	f.err = err
}

func (f *authFailure) event(connectionID string, source net.Addr) audit.Event {
	claimed := access.Principal{Source: source.String(), Route: f.userName}
	if offer, ok := errors.AsType[offerError](f.err); ok {
		claimed.Identity = policy.Identity{User: offer.owner, Key: offer.key}
	}
	event := claimed.Event(audit.Denial, connectionID)
	event.Reason = f.err.Error()
	return event
}
