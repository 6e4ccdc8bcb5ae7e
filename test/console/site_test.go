// Package console drives the gateway's web console in Chromium, through a balancer, on two replicas that share S3.
package console

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/browser"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/s3server"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestMain(m *testing.M) { rig.Main(m) }

// TestConsole shares what is slow to start. Each scenario has its own replicas, and its own prefix in the bucket.
func TestConsole(t *testing.T) {
	common := &shared{s3: s3server.Start(t), chromium: browser.Start(t)}
	tools.NeedWebLibraries(t)
	run := func(name string, instances []sandbox.InstanceSpec, scenario func(*site)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newSite(t, common, instances))
		})
	}
	run("history", fleet, testHistory)
	run("hostile", hostileFleet, testHostileText)
	run("live", fleet, testLive)
	run("newcomer", fleet, testSignInMachinesAndAccess)
	run("terminal", fleet, testTerminal)
	run("requests", fleet, testRequestsOnAPhone)
}

type shared struct {
	s3       *s3server.Server
	chromium *browser.Browser
	// clipboard is held while a page uses it, since Chromium has only one.
	clipboard sync.Mutex
}

const (
	webID  = "i-0000000000000000a"
	twinID = "i-0000000000000000b"
	dbID   = "i-0000000000000000c"
	oddID  = "i-0000000000000000d"

	// The rules come last, so that a scenario can add one.
	team = `
users:
  ann: {keys: [<ann>], groups: [developers]}
  bob: {keys: [<bob>]}
  lead: {keys: [<lead>], groups: [leads]}
  olga: {keys: [<olga>], groups: [platform]}
operators: [platform]
rules:
  - name: web
    groups: [developers]
    targets: {tags: {Role: web}}
    login: {as: [ec2-user], record: true, browser: true}
  - name: incident
    groups: [developers]
    targets: {tags: {Role: db}}
    login: {as: [ec2-user]}
    approval: {by: [leads], max: 4h}`
)

var fleet = []sandbox.InstanceSpec{
	{ID: webID, Name: "shop", Tags: map[string]string{"Role": "web", "Env": "dev"}},
	{ID: twinID, Name: "shop", Tags: map[string]string{"Role": "web", "Env": "prod"}},
	{ID: dbID, Name: "orders", Tags: map[string]string{"Role": "db"}},
}

// A site is two replicas, and the balancer that ends TLS for them.
type site struct {
	*rig.Rig
	*shared
	url, prefix string
	replicas    [2]*rig.Gateway

	consoles [2]atomic.Value // each replica's address, which is empty while it is down
	pinned   atomic.Int32
	turn     atomic.Int32
}

const alternate = -1

func newSite(t *testing.T, common *shared, instances []sandbox.InstanceSpec) *site {
	s := &site{shared: common, prefix: path.Base(t.Name())}
	s.Rig = rig.New(t, sandbox.Options{Instances: instances})
	s.Setenv("AWS_ENDPOINT_URL_S3", s.s3.URL)
	s.Key("host_key")
	s.pin(alternate)

	// A trusted proxy must send a PROXY header to the SSH port, so the balancer cannot have ssh's address.
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	quiet := log.New(io.Discard, "", 0)
	balancer := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetXForwarded()
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "replica"
		},
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				if address := s.choose(); address != "" {
					return dialer.DialContext(ctx, network, address)
				}
				return nil, net.ErrClosed
			},
		},
		ErrorLog: quiet,
	})
	balancer.Config.ErrorLog = quiet
	balancer.StartTLS()
	t.Cleanup(balancer.Close)
	// By this name, the provider on 127.0.0.1 is another site.
	s.url = strings.Replace(balancer.URL, "127.0.0.1", "localhost", 1)
	return s
}

// pin sends every request to one replica, or lets them alternate.
func (s *site) pin(replica int32) { s.pinned.Store(replica) }

func (s *site) choose() string {
	replica := s.pinned.Load()
	if replica == alternate {
		replica = s.turn.Add(1) % 2
	}
	address, _ := s.consoles[replica].Load().(string)
	return address
}

func (s *site) config(replica int, access string) string {
	const format = `
console: {listen: "127.0.0.1:0", url: %q}
trusted_proxies: [127.0.0.2/32]
public_address: gateway
drain_timeout: 1s
state_dir: %s
host_key: %s
store: s3://%s/%s
`
	state := s.Path(fmt.Sprint("state", replica))
	return fmt.Sprintf(format, s.url, state, s.Path("host_key"), s3server.Bucket, s.prefix) + access
}

func (s *site) serve(access string) {
	s.start(0, access)
	s.start(1, access)
}

func (s *site) start(replica int, access string) {
	g := s.NewGateway(fmt.Sprint("replica", replica), s.config(replica, access)).Serve()
	s.replicas[replica] = g
	s.consoles[replica].Store(s.find(`"console":"([^"]+)"`, g.Err.String()))
}

func (s *site) stop(replica int) {
	s.consoles[replica].Store("")
	s.replicas[replica].Signal(syscall.SIGTERM)
	rig.Same(s.T, s.replicas[replica].Wait().Code, 0)
}

// nameOf returns what the pages call a replica.
func (s *site) nameOf(replica int) string {
	return s.find(`"replica":"([^"]+)"`, s.replicas[replica].Err.String())
}

// find returns the first group of a pattern that must match.
func (s *site) find(pattern, text string) string {
	s.T.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		s.T.Fatalf("no %s in %q", pattern, text)
	}
	return match[1]
}

func (s *site) must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

func (s *site) ssh(replica int, user string, arguments ...string) *rig.Command {
	g := s.replicas[replica]
	_, port, _ := net.SplitHostPort(g.Address)
	return g.As(user, "ssh", append([]string{"-oLogLevel=ERROR", "-p", port}, arguments...)...)
}

func login(id string) string { return "ec2-user+" + id + "@gateway" }

// remote returns the path of a file in the home folder on an instance.
func (s *site) remote(id, name string) string {
	for _, instance := range s.Instances() {
		if instance.ID() == id {
			return filepath.Join(instance.Home(sandbox.DefaultUser), name)
		}
	}
	s.T.Fatalf("no instance %s", id)
	return ""
}

// A session is a command on a terminal, which is still running.
type session struct {
	*rig.Command
	keyboard io.Writer
}

func (s *site) begin(replica int, user, id, command string) session {
	client := s.ssh(replica, user, "-tt", login(id), command)
	return session{client, client.StartPiped()}
}

func (s *site) enter(to session, line string) {
	s.T.Helper()
	_, err := io.WriteString(to.keyboard, line+"\n")
	s.must(err)
}

// event waits for either replica to audit something.
func (s *site) event(kind audit.Kind, matches func(audit.Event) bool) (found audit.Event) {
	s.T.Helper()
	rig.Await(s.T, "the event "+string(kind), func() bool {
		for _, found = range append(s.replicas[0].Events(kind), s.replicas[1].Events(kind)...) {
			if matches(found) {
				return true
			}
		}
		return false
	})
	return found
}

// A tab is a page of a site's.
type tab struct {
	*browser.Page
	site *site
}

func (s *site) newTab() tab { return tab{s.chromium.NewPage(s.T), s}.useDesktop() }

// another opens a tab with the same session.
func (p tab) another() tab { return tab{p.NewTab(), p.site}.useDesktop() }

// useDesktop takes a window that is only just wider than a phone's layout, since each pixel is drawn without a GPU.
func (p tab) useDesktop() tab {
	p.Resize(900, 560)
	return p
}

func (s *site) link(user string) string {
	return strings.TrimSpace(s.ssh(0, user, "gateway", "console").Says())
}

func (s *site) signIn(user string) tab {
	s.T.Helper()
	p := s.newTab()
	p.Go(s.link(user))
	p.follow("Sign in")
	rig.Same(s.T, p.Text(".me bdi"), user)
	return p
}

func (p tab) open(path string) {
	p.site.T.Helper()
	p.Go(p.site.url + path)
}

// leave does something that leads to another page, and waits until that has loaded.
func (p tab) leave(action func()) {
	p.site.T.Helper()
	browser.Eval[any](p.Page, `document.documentElement.classList.add("left")`)
	action()
	p.Text("html:not(.left)")
}

func (p tab) follow(text string) {
	p.site.T.Helper()
	p.leave(func() { p.ClickText(text) })
}

func (p tab) followFirst(css string) {
	p.site.T.Helper()
	p.leave(func() { p.Click(css) })
}

// submit fills in fields, given as names and values, and presses Enter in the last.
func (p tab) submit(fields ...string) {
	p.site.T.Helper()
	for i := 0; i < len(fields); i += 2 {
		p.Fill("[name="+fields[i]+"]", fields[i+1])
	}
	p.leave(func() { p.Press("\r") })
}

func (p tab) shows(wants ...string) {
	p.site.T.Helper()
	rig.Contains(p.site.T, p.Text("main"), wants...)
}

func (p tab) count(css string) int {
	p.site.T.Helper()
	return browser.Eval[int](p.Page, fmt.Sprintf("document.querySelectorAll(%q).length", css))
}

// reloadUntil is for what a replica has yet to publish. It keeps under a user's limit on requests.
func (p tab) reloadUntil(what string, holds func(text string) bool) {
	p.site.T.Helper()
	pace := time.NewTicker(500 * time.Millisecond)
	defer pace.Stop()
	for deadline := time.Now().Add(time.Minute); !holds(p.Text("main")); p.Reload() {
		if (<-pace.C).After(deadline) {
			p.site.T.Fatalf("gave up waiting for %s at %s:\n%s", what, p.URL(), p.Text("main"))
		}
	}
}

func (p tab) reloadFor(want string) {
	p.site.T.Helper()
	p.reloadUntil(want, func(text string) bool { return strings.Contains(text, want) })
}

// verdict waits for the page's check of the records.
func (p tab) verdict() string {
	p.site.T.Helper()
	return p.Text("[data-load] strong, [data-load] .problem")
}

func (p tab) reloadUntilVerified() {
	p.site.T.Helper()
	p.reloadFor("Connection of") // It is not found until its replica has published it.
	p.reloadUntil("the records to verify", func(string) bool { return p.verdict() == "The records verify." })
}

func (p tab) usePhone() { p.Resize(375, 740) }

func (p tab) fitsItsWidth() {
	p.site.T.Helper()
	const excess = `document.documentElement.scrollWidth - document.documentElement.clientWidth`
	if pixels := browser.Eval[int](p.Page, excess); pixels > 0 {
		p.site.T.Errorf("%s scrolls sideways by %d px", p.URL(), pixels)
	}
}
