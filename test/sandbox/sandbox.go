// Package sandbox stands in for AWS: the APIs that ssm-proxy calls, the data
// channel, and instances that run real OpenSSH servers, all on loopback.
//
// It needs no privileges, and keeps its files in one temporary folder.
package sandbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// Defaults.
const (
	Account       = "123456789012"
	DefaultRegion = "us-east-1"
	DefaultUser   = "ec2-user"
)

// Options configure a Sandbox. The zero value gives one running instance,
// over plain HTTP with no delay.
type Options struct {
	// Region is the clients', and holds the instances that name no other.
	Region    string
	Instances []InstanceSpec
	// PageSize, if set, caps the pages of DescribeInstances and
	// DescribeInstanceInformation, whatever MaxResults asks for.
	PageSize   int
	EmptyPages EmptyPages
	// Launch is the spec of what RunInstances starts, in the caller's account and
	// region, with the request's tags and key pair added.
	Launch InstanceSpec
	// KMS encrypts shell and command sessions, with KMSKeyID.
	KMS KMSMode
	// RTT is added to every API call and to every TCP and TLS handshake, and is the
	// default for Channel.RTT.
	RTT     time.Duration
	Channel channel.Options

	// TLS serves HTTPS and WSS, under the authority in CAFile.
	TLS bool
	// Intercept makes the Sandbox, which Env names as the HTTPS proxy, serve
	// Region's real endpoint names too, under the authority in CAFile. It is for
	// programs that ignore AWS_ENDPOINT_URL, as the official plugin does for KMS.
	// It does not go with TLS.
	Intercept bool
	// RealNames is Intercept with no endpoint in Env, and with AWS's host in stream
	// URLs, so that each service has a host of its own. The proxy adds no round trip.
	RealNames bool
	// Host is the name in URLs and in the certificate. The default is
	// 127.0.0.1, which is where the server listens in any case.
	Host string
	// AllowUnsigned accepts websocket upgrades with no signature at all, as
	// older official plugins send. A wrong signature is still refused.
	AllowUnsigned bool
	// CredentialLifetime, if set, replaces the lifetime of the credentials
	// from AssumeRole, GetRoleCredentials and CreateOAuth2Token.
	CredentialLifetime time.Duration
	// RealUser makes whoever runs this process the only OS user of every instance, with
	// a scratch home. That needs no nss_wrapper, but the agent runs no shell or script.
	RealUser bool

	withoutSSHD bool
}

// Sandbox is a running stand-in for AWS. It is safe for concurrent use.
type Sandbox struct {
	opts        Options
	dir         string
	realUser    string // Empty without Options.RealUser.
	listener    net.Listener
	server      *http.Server
	roots       *x509.CertPool
	channel     *channel.Service
	fleet       fleet
	invocations invocations
	listings    atomic.Int64 // Of DescribeInstances, for SometimesEmpty.
	resources   resources
	eice        connectEndpoints
	dataKeys    dataKeys
	intercepted *queue
	proxied     proxied
	keyring     keyring
	oidc        identityCenter
	signIn      consoleLogins
	controls    controls
	openSSH     func() (openSSH, error)
	nssWrapper  func() (string, error)

	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup
	close  func() error
}

// Start starts a Sandbox, which must be closed after use.
func Start(opts Options) (*Sandbox, error) {
	opts.Region = cmp.Or(opts.Region, DefaultRegion)
	opts.Host = cmp.Or(opts.Host, "127.0.0.1")
	opts.Intercept = opts.Intercept || opts.RealNames
	opts.Channel.RTT = cmp.Or(opts.Channel.RTT, opts.RTT)
	if len(opts.Instances) == 0 {
		opts.Instances = make([]InstanceSpec, 1)
	}
	dir, err := os.MkdirTemp("", "sandbox-")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{
		opts:        opts,
		dir:         dir,
		channel:     channel.NewService(opts.Channel),
		fleet:       fleet{byID: map[string]*Instance{}},
		resources:   newResources(),
		dataKeys:    dataKeys{byBlob: map[string]dataKey{}},
		keyring:     newKeyring(),
		controls:    newControls(),
		invocations: invocations{byKey: map[invocationKey]*invocation{}},
		openSSH:     sync.OnceValues(findOpenSSH),
		nssWrapper:  sync.OnceValues(func() (string, error) { return linkNSSWrapper(dir) }),
	}
	if opts.withoutSSHD {
		s.nssWrapper = func() (string, error) { return "", errors.New("this test needs sandbox.New") }
	}
	if opts.RealUser {
		s.nssWrapper = func() (string, error) { return "", errRealUser }
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	if err := s.setUp(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// New is Start for tests. It closes the Sandbox when the test ends, and shows
// the logs of its sshds if the test failed.
func New(t testing.TB, opts Options) *Sandbox {
	t.Helper()
	tools.Need(t, "sshd")
	tools.Need(t, nssWrapper)
	if slices.ContainsFunc(opts.Instances, func(spec InstanceSpec) bool { return spec.RecentSSHD }) {
		tools.Need(t, "sshd-recent")
	}
	return startForTest(t, opts)
}

// NewWithoutSSHD is New for a test that neither logs in nor runs a command on an
// instance. It needs no outside program, so the test also runs with -short.
func NewWithoutSSHD(t testing.TB, opts Options) *Sandbox {
	t.Helper()
	opts.withoutSSHD = true
	return startForTest(t, opts)
}

func startForTest(t testing.TB, opts Options) *Sandbox {
	t.Helper()
	s, err := Start(opts)
	if err != nil {
		t.Fatalf("start the sandbox: %v", err)
	}
	t.Cleanup(func() {
		for _, instance := range s.Instances() {
			if text := instance.SSHDLog(); t.Failed() && text != "" {
				t.Logf("sshd on %s, last lines:\n%s", instance.ID(), text[max(0, len(text)-4096):])
			}
		}
		if err := s.Close(); err != nil {
			t.Errorf("close the sandbox: %v", err)
		}
	})
	return s
}

func (s *Sandbox) setUp() error {
	if err := s.makeHome(); err != nil {
		return err
	}
	if s.opts.RealUser {
		name, err := realUserName()
		if err != nil {
			return err
		}
		s.realUser = name
	}
	for _, spec := range s.opts.Instances {
		if _, err := s.AddInstance(spec); err != nil {
			return err
		}
	}
	return s.listen()
}

func (s *Sandbox) listen() error {
	var config *tls.Config
	var err error
	if s.opts.TLS || s.opts.Intercept {
		if config, err = s.makeAuthority(); err != nil {
			return err
		}
	}
	if s.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	s.listener = s.chargeForTCP(s.listener)
	if s.opts.TLS {
		s.listener = tls.NewListener(s.listener, config)
	}
	s.server = &http.Server{
		Handler:           http.HandlerFunc(s.serveHTTP),
		ReadHeaderTimeout: time.Minute,
		// Tests fail TLS handshakes on purpose.
		ErrorLog: log.New(io.Discard, "", 0),
		// Counting connections from the accept loop lets Close wait for their
		// handlers. The channel waits for those that it takes over.
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				s.wg.Add(1)
			case http.StateHijacked, http.StateClosed:
				s.wg.Done()
			}
		},
	}
	if s.opts.Intercept {
		s.serveIntercepted(config)
	}
	s.wg.Go(func() { _ = s.server.Serve(s.listener) }) // It ends only by Close.
	return nil
}

// Close stops everything and removes the Sandbox's files. It also reports any
// sshd that failed to start, which to a client looked like a refused port.
func (s *Sandbox) Close() error { return s.close() }

func (s *Sandbox) shutDown() error {
	s.cancel()
	var errs []error
	if s.server != nil {
		errs = append(errs, s.server.Close())
	}
	for _, instance := range s.fleet.close() {
		errs = append(errs, instance.sshd.close())
		instance.killCommands()
	}
	s.channel.Close()
	s.wg.Wait()
	return errors.Join(append(errs, os.RemoveAll(s.dir))...)
}

// Region returns Options.Region.
func (s *Sandbox) Region() string { return s.opts.Region }

// Addr returns the loopback address and port that the server listens on.
func (s *Sandbox) Addr() string { return s.listener.Addr().String() }

// URL returns the endpoint of every service.
func (s *Sandbox) URL() string { return s.origin("http") }

// origin takes "http" or "ws".
func (s *Sandbox) origin(scheme string) string {
	if s.opts.TLS {
		scheme += "s"
	}
	port := s.listener.Addr().(*net.TCPAddr).Port
	return scheme + "://" + net.JoinHostPort(s.opts.Host, strconv.Itoa(port))
}

// CAFile returns the PEM file of the private authority, which exists only with
// Options.TLS or Intercept. Env leaves it out, so that a test decides who trusts it.
func (s *Sandbox) CAFile() string { return filepath.Join(s.dir, "ca.pem") }

// Channel returns the data-channel service.
func (s *Sandbox) Channel() *channel.Service { return s.channel }

// Sessions returns every session, oldest first.
func (s *Sandbox) Sessions() []*channel.Session { return s.channel.Sessions() }

// OpenSessions returns the sessions that have not ended, whether or not a
// client is connected to them.
func (s *Sandbox) OpenSessions() []*channel.Session {
	var open []*channel.Session
	for _, session := range s.Sessions() {
		if session.Stats().Ending == channel.NotEnded {
			open = append(open, session)
		}
	}
	return open
}

// Violations returns the clients' breaches of the protocol, in all sessions.
func (s *Sandbox) Violations() []string {
	var all []string
	for _, session := range s.Sessions() {
		all = append(all, session.Stats().Violations...)
	}
	return all
}

// sleep is cut short only by Close: a request that has left its client takes
// effect even if the client stops waiting.
func (s *Sandbox) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
}
