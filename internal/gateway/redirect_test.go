package gateway

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

var withRedirect = strings.Replace(withSSO(""), "flow: device, ", "", 1)

// link returns the query of the link that a sign-in shows.
func (p *pendingSignIn) link() url.Values {
	link, _ := url.Parse(regexp.MustCompile(`https://\S+`).FindString(p.stdout.String()))
	return link.Query()
}

// redirect plays the browser on the machine of one sign-in, coming back from a link.
func (f *ssoFixture) redirect(machine *pendingSignIn, link url.Values) (status int) {
	conn := f.tunnel(machine.client, "signin:80")
	_, _ = fmt.Fprintf(conn, "GET /callback?code=%s&state=%s HTTP/1.1\r\nHost: localhost\r\n\r\n", deviceCode,
		link.Get("state"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(f.t, err)
	return response.StatusCode
}

func (f *ssoFixture) beginRedirect(nonce func(url.Values) string) (*pendingSignIn, url.Values) {
	f.provider.change(func() { f.provider.discovery = object{"authorization_endpoint": issuer + "/authorize"} })
	pending := f.begin(f.key)
	f.provider.change(func() { f.provider.claims = object{"nonce": nonce(pending.link())} })
	return pending, pending.link()
}

func itsNonce(link url.Values) string { return link.Get("nonce") }

func TestARedirectCountsOnlyOnceAndOnlyInItsOwnConnection(t *testing.T) {
	runSSO(t, withRedirect, func(t *testing.T, f *ssoFixture) {
		_, foreign := f.beginRedirect(itsNonce)
		own, link := f.beginRedirect(itsNonce)
		equal(t, "a foreign redirect", f.redirect(own, foreign), http.StatusBadRequest)
		equal(t, "no state", f.redirect(own, nil), http.StatusBadRequest)
		equal(t, "exchanges", len(f.provider.requestsTo("/token")), 0)

		equal(t, "its own", f.redirect(own, link), http.StatusOK)
		ended := own.wait()
		equal(t, "status", ended.status, 0)
		contains(t, ended.stdout, "ssh -L 8250:signin:80 signin@GATEWAY\n")
		challenge := sha256.Sum256([]byte(f.provider.requestsTo("/token")[0].Form.Get("code_verifier")))
		equal(t, "challenge", base64.RawURLEncoding.EncodeToString(challenge[:]), link.Get("code_challenge"))
		contains(t, f.ok(f.key, "ssh-config"), "LocalForward 8250 signin:80\n")

		again, next := f.beginRedirect(func(url.Values) string { return itsNonce(link) })
		equal(t, "a replay", f.redirect(again, link), http.StatusBadRequest)
		equal(t, "another sign-in's token", f.redirect(again, next), http.StatusForbidden)
		contains(t, f.last(audit.Failure).Reason, "from another sign-in")

		forgotten, _ := f.beginRedirect(itsNonce)
		f.wantFailure(forgotten.wait(), "http://localhost:8250/callback")
		equal(t, "sign-ins", len(f.events(audit.SignIn)), 1)
	})
}

func TestTheDeviceFlowTellsEachKeyOfEveryOther(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		strangers := newSigner()
		f.signIn(f.key)
		f.signIn(strangers)
		equal(t, "the stranger's login", strings.Contains(f.banners(strangers), fingerprint(strangers)), false)
		contains(t, f.banners(f.key), "a new key, "+fingerprint(strangers)+", was signed in as you")
		f.signIn(strangers)
		equal(t, "the next login", f.banners(f.key), "")
	})
}

func TestARuleCanDemandARecentSignIn(t *testing.T) {
	const more = `    signed_in_within: 1h
  - {name: db, groups: ["Web Team"], targets: {tags: {Name: db-1}}, login: {as: [ec2-user]}}
  - {name: watch, groups: ["Web Team"], targets: {tags: {Name: db-1}}, login: {as: [ec2-user], record: true},
     signed_in_within: 1h}
`
	settings := strings.Replace(withSSO(""), teamRule, teamRule+more, 1) + `auditors: ["Web Team"]`
	runSSO(t, settings, func(t *testing.T, f *ssoFixture) {
		f.signIn(f.key)
		early := f.connect(webRoute, f.key)
		wantWorks(t, early)
		time.Sleep(time.Hour + time.Second)
		f.reload(settings)
		wantWorks(t, early)
		contains(t, execute(f.connect(webRoute, f.key), "id", "").stderr,
			"1h. Sign in, and connect anew: ssh signin@GATEWAY\n")
		contains(t, execute(f.connect("ec2-user+db-1", f.key), "echo hello", "").stderr, "this session is recorded")
		contains(t, f.ok(f.key, `why "`+cat+`" web-1`), "sign-in: ")
		contains(t, f.ok(f.key, "inventory"), "web-1")
		f.signIn(f.key)
		equal(t, "after a new sign-in", f.mayLogIn(webRoute, f.key), true)
	})
}
