package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"html"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

const (
	consoleURL  = "http://localhost:8080"
	withConsole = "\nconsole: {listen: \"127.0.0.1:8080\", url: \"" + consoleURL + "\"}\n"
)

// consoleRules have certificates for the auditor cy, the operator di and the approver ed. ann's logins are recorded.
const consoleRules = `
  cy: {groups: [audit]}
  di: {groups: [ops]}
  ed: {groups: [leads]}
  Ann: {}
auditors: [audit]
operators: [ops]
rules:
  - {name: web, users: [ann, Ann], targets: {tags: {Name: "web-*"}},
     login: {as: [ec2-user], record: true, browser: true}}
  - name: incident
    users: [ann]
    targets: {tags: {Name: db-1}}
    login: {as: [ec2-user]}
    approval: {by: [leads], max: 4h}
` + withConsole

var withHTTPS = strings.Replace(consoleRules, consoleURL, "https://gateway.example.test", 1)

// A browser keeps cookies, and follows no redirect.
type browser struct {
	*fixture
	cookies map[string]string
	// header is sent with each request, and starts as that of the console's own pages.
	header http.Header
}

func (f *fixture) newBrowser() *browser {
	return &browser{f, map[string]string{}, http.Header{"Origin": {consoleURL}, "Sec-Fetch-Site": {"same-origin"}}}
}

// twin returns a browser that has stolen this one's cookies.
func (b *browser) twin() *browser { return &browser{b.fixture, maps.Clone(b.cookies), b.header} }

// at returns the same browser, whose requests go to another replica.
func (b *browser) at(replica *fixture) *browser { return &browser{replica, b.cookies, b.header} }

func (f *fixture) linkOf(key ssh.Signer) (token string) {
	f.t.Helper()
	_, token, _ = strings.Cut(strings.TrimSpace(f.ok(key, "console")), "/link#")
	return token
}

func (f *fixture) browserOf(key ssh.Signer) *browser {
	f.t.Helper()
	b := f.newBrowser()
	equal(f.t, "the link's status", b.post("/link", "token", f.linkOf(key)).status, http.StatusSeeOther)
	return b
}

type answer struct {
	status int
	header http.Header
	// text has its entities decoded.
	body, text string
}

func (b *browser) headers() http.Header {
	header := b.header.Clone()
	for name, value := range b.cookies {
		header.Add("Cookie", name+"="+value)
	}
	return header
}

func (b *browser) do(method, path string, fields ...string) answer {
	b.t.Helper()
	form := url.Values{}
	for pair := range slices.Chunk(fields, 2) {
		form.Set(pair[0], pair[1])
	}
	request, err := http.NewRequest(method, consoleURL+path, strings.NewReader(form.Encode()))
	must(b.t, err)
	request.Header = b.headers()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := (&http.Transport{DialContext: b.console.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	must(b.t, err)
	body, err := io.ReadAll(response.Body)
	must(b.t, errors.Join(err, response.Body.Close()))
	for _, cookie := range response.Cookies() {
		if b.cookies[cookie.Name] = cookie.Value; cookie.MaxAge < 0 {
			delete(b.cookies, cookie.Name)
		}
	}
	synctest.Wait()
	return answer{response.StatusCode, response.Header, string(body), html.UnescapeString(string(body))}
}

func (b *browser) get(path string) answer {
	b.t.Helper()
	return b.do(http.MethodGet, path)
}

func (b *browser) post(path string, fields ...string) answer {
	b.t.Helper()
	return b.do(http.MethodPost, path, fields...)
}

func (b *browser) isSignedIn() bool { return b.get("/history").status == http.StatusOK }

// A tab is a page's websocket, which is read in the background.
type tab struct {
	*websocket.Conn
	mu            sync.Mutex // guards the rest
	received, end string
}

// open returns a nil tab unless the status is 101.
func (b *browser) open(path string) (_ *tab, status int) {
	b.t.Helper()
	dialer := websocket.Dialer{NetDialContext: b.console.DialContext}
	conn, response, err := dialer.DialContext(context.Background(), "ws://localhost:8080"+path, b.headers())
	if response == nil {
		b.t.Fatal(err)
	}
	if err != nil {
		return nil, response.StatusCode
	}
	t := &tab{Conn: conn}
	go t.read()
	synctest.Wait()
	return t, response.StatusCode
}

func (t *tab) read() {
	defer func() { _ = t.Close() }()
	for {
		_, content, err := t.ReadMessage()
		if err != nil {
			return
		}
		var last struct{ End string }
		_ = json.Unmarshal(content, &last)
		t.mu.Lock()
		t.received, t.end = t.received+string(content), last.End
		t.mu.Unlock()
	}
}

// state returns all that has come, and the last message's reason if that has.
func (t *tab) state() (received, end string) {
	synctest.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.received, t.end
}

func terminalTo(id string) string {
	return "/terminal/socket?as=ec2-user&columns=80&rows=24&instance=" + id
}

func (b *browser) mustOpen(path string) *tab {
	b.t.Helper()
	opened, status := b.open(path)
	if opened == nil {
		b.t.Fatalf("%s: status %d", path, status)
	}
	return opened
}

// startRecorded starts a recorded cat on a terminal, and returns once the replica has reported it.
func (f *fixture) startRecorded(key ssh.Signer) (connection string, keyboard io.Writer, stderr *lockedText) {
	session := f.session(f.connect(webRoute, key))
	keyboard, err := session.StdinPipe()
	stderr = &lockedText{}
	session.Stdout, session.Stderr = io.Discard, stderr
	must(f.t, errors.Join(err, session.RequestPty("xterm", 24, 80, nil), session.Start("cat")))
	time.Sleep(spreadPromise)
	return f.last(audit.Channel).Connection, keyboard, stderr
}

type lockedText struct {
	mu   sync.Mutex
	text []byte
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *lockedText) String() string {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q has %q", text, part)
	}
}
