package gateway

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

// baseRules let ann log in to the web servers, and bob tunnel to them.
const baseRules = `
rules:
  - name: logins
    users: [ann]
    targets: {tags: {Name: "web-*"}}
    login: {as: [ec2-user]}
  - name: tunnels
    users: [bob]
    targets: {tags: {Name: "web-*"}}
    tunnel: {ports: [22, 7], push_key_for: [ec2-user]}
`

const webRoute = "ec2-user+web-1"

// withLogin returns baseRules with more terms in ann's rule.
func withLogin(terms string) string {
	return strings.Replace(baseRules, "as: [ec2-user]", "as: [ec2-user], "+terms, 1)
}

// A fixture is a gateway between in-memory clients and a fake AWS. It needs a synctest bubble.
type fixture struct {
	t        *testing.T
	gateway  *Gateway
	aws      *fakeAWS
	listener *memnet.Listener
	console  *memnet.Listener
	dir      string
	objects  store.Store

	ann ssh.Signer
	bob ssh.Signer
	ca  ssh.Signer
}

// run gives test a gateway on fake time. When the test is over, no session or goroutine may be left.
func run(t *testing.T, settings string, test func(t *testing.T, f *fixture)) {
	t.Helper()
	runOn(t, nil, settings, test)
}

// runOn is run with a bucket, unless that is nil.
func runOn(t *testing.T, bucket *storetest.Remote, settings string, test func(t *testing.T, f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			t: t, aws: newFakeAWS(), dir: t.TempDir(),
			ann: newSigner(), bob: newSigner(), ca: newSigner(),
		}
		if f.objects = store.Folder(f.dir); bucket != nil {
			f.objects = bucket
		}
		writeHostKey(t, filepath.Join(f.dir, "host_key"))
		f.start(settings)
		defer f.stop()
		test(t, f)
	})
}

// writeHostKey spares a test the making of an RSA key.
func writeHostKey(t *testing.T, path string) {
	_, key, _ := ed25519.GenerateKey(nil)
	block, err := ssh.MarshalPrivateKey(key, "")
	must(t, errors.Join(err, os.WriteFile(path, pem.EncodeToMemory(block), 0o600)))
}

// start starts a gateway in the fixture's folder.
func (f *fixture) start(settings string) {
	cfg, err := f.parse(settings)
	must(f.t, err)
	f.listener, f.console = memnet.Listen(), memnet.Listen()
	listen := func(_, address string) (net.Listener, error) {
		if cfg.Console != nil && address == cfg.Console.Listen {
			return tcpListener{f.console}, nil
		}
		return tcpListener{f.listener}, nil
	}
	f.gateway, err = start(cfg, zap.NewNop(), f.aws.cloud(), f.objects, listen)
	must(f.t, err)
}

func (f *fixture) stop() {
	// Its error is ignored, since some tests have drained already or broken the audit log.
	_ = f.gateway.Drain(context.Background())
	time.Sleep(time.Minute)
	equal(f.t, "sessions left open", f.aws.calls().openStreams(), 0)
}

func (f *fixture) parse(settings string) (*config.Config, error) {
	const format = `
listen: 127.0.0.1:0
state_dir: %q
audit_log: %q
user_cas: [%q]
users:
  ann: {keys: [%q]}
  bob: {keys: [%q]}
%s`
	text := fmt.Appendf(nil, format, f.dir, f.auditPath(), keyText(f.ca), keyText(f.ann), keyText(f.bob), settings)
	return config.Parse(text)
}

func (f *fixture) reload(settings string) {
	f.gateway.Reload(func() (*config.Config, error) { return f.parse(settings) })
}

// tcpListener gives in-memory connections the TCP address that the gateway expects.
type tcpListener struct{ net.Listener }

func (l tcpListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return tcpConn{conn}, nil
}

type tcpConn struct{ net.Conn }

func (tcpConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 50000} }

func newSigner() ssh.Signer {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		panic(err)
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		panic(err)
	}
	return signer
}

func keyText(signer ssh.Signer) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
}

func fingerprint(signer ssh.Signer) string { return ssh.FingerprintSHA256(signer.PublicKey()) }

// certify returns a new key with a user's certificate, valid for an hour, that has only these extensions.
func (f *fixture) certify(user string, extensions ...string) ssh.Signer {
	key := newSigner()
	certificate := &ssh.Certificate{
		Key:             key.PublicKey(),
		CertType:        ssh.UserCert,
		KeyId:           "laptop",
		Serial:          42,
		ValidPrincipals: []string{user},
		ValidBefore:     uint64(time.Now().Add(time.Hour).Unix()),
		Permissions:     ssh.Permissions{Extensions: map[string]string{}},
	}
	for _, extension := range extensions {
		certificate.Extensions[extension] = ""
	}
	must(f.t, certificate.SignCert(rand.Reader, f.ca))
	signer, err := ssh.NewCertSigner(certificate, key)
	must(f.t, err)
	return signer
}

// socket connects to the gateway, and sends nothing.
func (f *fixture) socket() net.Conn {
	f.t.Helper()
	socket, err := f.listener.DialContext(f.t.Context(), "", "")
	must(f.t, err)
	return socket
}

func handshake(socket net.Conn, user string, hostKey ssh.Signer, offered ...ssh.Signer) (*ssh.Client, error) {
	conn, channels, requests, err := ssh.NewClientConn(socket, "server", &ssh.ClientConfig{
		User:            user,
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(offered...)},
		HostKeyCallback: ssh.FixedHostKey(hostKey.PublicKey()),
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(conn, channels, requests), nil
}

func (f *fixture) tryConnect(route string, offered ...ssh.Signer) (*ssh.Client, error) {
	return handshake(f.socket(), route, f.gateway.sshd.HostKeys[0], offered...)
}

func (f *fixture) connect(route string, key ssh.Signer) *ssh.Client {
	f.t.Helper()
	client, err := f.tryConnect(route, key)
	must(f.t, err)
	return client
}

// tunnel opens a channel to an address.
func (f *fixture) tunnel(client *ssh.Client, address string) net.Conn {
	f.t.Helper()
	conn, err := client.Dial("tcp", address)
	must(f.t, err)
	return conn
}

func (f *fixture) session(client *ssh.Client) *ssh.Session {
	f.t.Helper()
	session, err := client.NewSession()
	must(f.t, err)
	return session
}

// startCat starts a command that runs until its input is closed.
func (f *fixture) startCat(client *ssh.Client) io.WriteCloser {
	f.t.Helper()
	session := f.session(client)
	input, err := session.StdinPipe()
	must(f.t, err)
	must(f.t, session.Start("cat"))
	return input
}

type result struct {
	stdout string
	stderr string
	status int // -1 if there was none
}

func execute(client *ssh.Client, command, input string) result {
	session, err := client.NewSession()
	if err != nil {
		return result{stderr: err.Error(), status: -1}
	}
	var stdout, stderr strings.Builder
	session.Stdin = strings.NewReader(input)
	session.Stdout = &stdout
	session.Stderr = &stderr
	err = session.Run(command)
	// The outputs may still be being copied if the command never started.
	synctest.Wait()
	ran := result{stdout: stdout.String(), stderr: stderr.String()}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		ran.status = exit.ExitStatus()
	} else if err != nil {
		ran.status = -1
	}
	return ran
}

func wantWorks(t *testing.T, client *ssh.Client) {
	t.Helper()
	equal(t, "result", execute(client, "echo hello", ""), result{stdout: "hello"})
}

func wantEcho(t *testing.T, conn io.ReadWriter) {
	t.Helper()
	_, err := io.WriteString(conn, "ping")
	must(t, err)
	reply := make([]byte, 4)
	_, err = io.ReadFull(conn, reply)
	must(t, err)
	equal(t, "reply", string(reply), "ping")
}

func wantRejection(t *testing.T, err error, reason ssh.RejectionReason, message string) {
	t.Helper()
	rejection, ok := errors.AsType[*ssh.OpenChannelError](err)
	if !ok {
		t.Fatalf("got %v, want a rejection", err)
	}
	equal(t, "reason", rejection.Reason, reason)
	contains(t, rejection.Message, message)
}

func isConnected(client *ssh.Client) bool {
	synctest.Wait()
	_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
	return err == nil
}

func (f *fixture) auditPath() string { return filepath.Join(f.dir, "audit.jsonl") }

// events waits until the gateway is idle, and returns the audit log's events of some kinds, or else all that are
// about connections.
func (f *fixture) events(kinds ...audit.Kind) []audit.Event {
	f.t.Helper()
	synctest.Wait()
	content, err := os.ReadFile(f.auditPath())
	must(f.t, err)
	var events []audit.Event
	for line := range bytes.Lines(content) {
		var event audit.Event
		must(f.t, json.Unmarshal(line, &event))
		if len(kinds) == 0 && event.Connection != "" || slices.Contains(kinds, event.Kind) {
			events = append(events, event)
		}
	}
	return events
}

func (f *fixture) last(kind audit.Kind) audit.Event {
	f.t.Helper()
	events := f.events(kind)
	if len(events) == 0 {
		f.t.Fatalf("the audit log has no %s event", kind)
	}
	return events[len(events)-1]
}

func (f *fixture) get(path string) *httptest.ResponseRecorder {
	synctest.Wait()
	response := httptest.NewRecorder()
	f.gateway.adminRoutes().ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response
}

func (f *fixture) wantMetric(line string) {
	f.t.Helper()
	if !strings.Contains(f.get("/metrics").Body.String(), "\nssm_gatewayd_"+line+"\n") {
		f.t.Errorf("the metrics lack %s", line)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q lacks %q", text, part)
	}
}
