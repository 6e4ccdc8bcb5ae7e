package gateway

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// cat is the person whom the fake provider names, unless it is told otherwise.
const cat = "cat.o'neil@example.test"

const teamRule = `
  - name: team
    groups: ["Web Team"]
    targets: {tags: {Name: "web-*"}}
    login: {as: [ec2-user]}
`

// withSSO returns settings with a provider that has some more terms.
func withSSO(terms string) string {
	return baseRules + teamRule + "sso: {issuer: " + issuer + ", client_id: gateway, flow: device, " + terms + "}\n"
}

// An ssoFixture has a provider, and a key that is nobody's yet.
type ssoFixture struct {
	*fixture
	provider *fakeProvider
	lookups  *watchedStore
	logs     *observer.ObservedLogs
	key      ssh.Signer
}

func runSSO(t *testing.T, settings string, test func(t *testing.T, f *ssoFixture)) {
	t.Helper()
	run(t, settings, func(t *testing.T, base *fixture) {
		f := withProvider(base)
		test(t, f)
		f.wantNoSecrets()
	})
}

func withProvider(base *fixture) *ssoFixture {
	synctest.Wait()
	core, logs := observer.New(zap.DebugLevel)
	f := &ssoFixture{
		fixture: base, provider: newFakeProvider(), logs: logs, key: newSigner(), lookups: &watchedStore{Store: base.objects},
	}
	f.gateway.sshd.Logger = zap.New(core)
	f.gateway.sshd.ProviderTransport = f.provider
	f.gateway.access.SignIns = auth.NewFinder(signed.NewStore(f.lookups, f.gateway.records.Keys, f.dir))
	return f
}

// watchedStore counts reads, and can make them hang.
type watchedStore struct {
	store.Store
	reads  atomic.Int64
	isDown atomic.Bool
}

func (s *watchedStore) begin(ctx context.Context) error {
	s.reads.Add(1)
	if s.isDown.Load() {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (s *watchedStore) Get(ctx context.Context, key string) ([]byte, store.Revision, error) {
	if err := s.begin(ctx); err != nil {
		return nil, store.Absent, err
	}
	return s.Store.Get(ctx, key)
}

func (s *watchedStore) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	return s.Store.List(ctx, prefix)
}

// wantNoSecrets searches the log, the audit log and the store.
func (f *ssoFixture) wantNoSecrets() {
	synctest.Wait()
	var all strings.Builder
	for _, entry := range f.logs.All() {
		for _, field := range entry.Context {
			all.WriteString(field.String)
		}
	}
	must(f.t, fs.WalkDir(os.DirFS(f.dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(filepath.Join(f.dir, name))
		all.Write(content)
		return nil
	}))
	const startOfAnyToken = "eyJhbGci"
	for _, secret := range []string{deviceCode, accessToken, startOfAnyToken} {
		if strings.Contains(all.String(), secret) {
			f.t.Errorf("%s was stored or logged", secret)
		}
	}
}

// A pendingSignIn is a client that has been shown a code, or refused one.
type pendingSignIn struct {
	client         *ssh.Client
	session        *ssh.Session
	keyboard       io.Writer
	stdout, stderr strings.Builder
}

func (f *ssoFixture) beginOn(socket net.Conn, keys ...ssh.Signer) *pendingSignIn {
	f.t.Helper()
	client, err := handshake(socket, "signin", f.gateway.sshd.HostKeys[0], keys...)
	must(f.t, err)
	p := &pendingSignIn{client: client, session: f.session(client)}
	p.session.Stdout = &p.stdout
	p.session.Stderr = &p.stderr
	p.keyboard, err = p.session.StdinPipe()
	must(f.t, err)
	must(f.t, p.session.Shell())
	synctest.Wait()
	return p
}

func (f *ssoFixture) begin(keys ...ssh.Signer) *pendingSignIn { return f.beginOn(f.socket(), keys...) }

func (p *pendingSignIn) wait() result {
	err := p.session.Wait()
	_ = p.client.Close()
	synctest.Wait()
	ended := result{stdout: p.stdout.String(), stderr: p.stderr.String()}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		ended.status = exit.ExitStatus()
	} else if err != nil {
		ended.status = -1
	}
	return ended
}

func (f *ssoFixture) signIn(keys ...ssh.Signer) string {
	f.t.Helper()
	got := f.begin(keys...).wait()
	if got.status != 0 {
		f.t.Fatalf("the sign-in failed: %+v", got)
	}
	return got.stdout
}

func (f *ssoFixture) wantFailure(got result, message string) {
	f.t.Helper()
	equal(f.t, "status", got.status, 1)
	contains(f.t, got.stderr, message)
}

// refusal returns the banners that came with a refused login.
func (f *fixture) refusal(route string, keys ...ssh.Signer) (banners string) {
	f.t.Helper()
	banners, err := f.authenticate(route, keys...)
	if err == nil {
		f.t.Error("the key was accepted")
	}
	return banners
}

// banners returns those that came with a login.
func (f *fixture) banners(key ssh.Signer) string {
	f.t.Helper()
	banners, err := f.authenticate("root", key)
	must(f.t, err)
	return banners
}

func (f *fixture) authenticate(route string, keys ...ssh.Signer) (banners string, err error) {
	_, _, _, err = ssh.NewClientConn(f.socket(), "server", &ssh.ClientConfig{
		User:            route,
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyCallback: ssh.FixedHostKey(f.gateway.sshd.HostKeys[0].PublicKey()),
		BannerCallback: func(message string) error {
			banners += message
			return nil
		},
	})
	return banners, err
}

func (f *ssoFixture) stored() []store.Entry {
	f.t.Helper()
	synctest.Wait()
	entries, err := f.gateway.records.Shared.List(f.t.Context(), "signins/")
	must(f.t, err)
	return entries
}

// hookedSigner runs a function after its key has been offered, and before it signs.
type hookedSigner struct {
	ssh.Signer
	beforeSigning func()
}

func (s hookedSigner) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	s.beforeSigning()
	return s.Signer.Sign(random, data)
}

// borrowedKey offers one key, and signs with another.
type borrowedKey struct {
	ssh.Signer
	offered ssh.PublicKey
}

func (b borrowedKey) PublicKey() ssh.PublicKey { return b.offered }
