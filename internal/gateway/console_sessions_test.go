package gateway

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
)

const sessionCookie = "__Host-session"

// restartAfter lets time pass with no gateway, which costs nothing.
func (f *fixture) restartAfter(wait time.Duration, settings string) {
	until := time.Now().Add(wait)
	f.stop()
	time.Sleep(time.Until(until))
	f.start(settings)
}

func TestALinkWorksOnceAndForAMinuteOnAnyReplica(t *testing.T) {
	runOn(t, storetest.NewRemote(t), consoleRules, func(t *testing.T, f *fixture) {
		other := f.replica(consoleRules)
		defer other.stop()
		token, late, b := f.linkOf(f.ann), f.linkOf(f.ann), f.newBrowser()
		links, err := f.objects.List(t.Context(), string(auth.Link))
		must(t, err)
		saved := map[string][]byte{}
		for _, link := range links {
			saved[link.Key], _, _ = f.objects.Get(t.Context(), link.Key)
		}
		b.cookies[sessionCookie] = token
		equal(t, "a link as a session", b.isSignedIn(), false)

		cookie := b.at(other).post("/link", "token", token).header.Get("Set-Cookie")
		contains(t, cookie, "; Path=/; Max-Age=43200; HttpOnly; Secure; SameSite=Lax")
		equal(t, "signed in", b.isSignedIn(), true)
		for key, content := range saved {
			must(t, f.objects.Put(t.Context(), key, bytes.NewReader(content)))
		}
		contains(t, f.newBrowser().post("/link", "token", token).text, "has been used")
		contains(t, f.newBrowser().post("/link", "token", b.cookies[sessionCookie]).text, "has been used")
		time.Sleep(time.Minute)
		contains(t, f.newBrowser().post("/link", "token", late).text, "over a minute old")

		written, _ := os.ReadFile(f.auditPath())
		more, _ := os.ReadFile(other.auditPath())
		for _, secret := range []string{token, late, b.cookies[sessionCookie]} {
			lacks(t, string(written)+string(more), secret[32:])
		}
	})
}

func TestASignInStartsANewSessionAndLeadsOnlyToALocalPath(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		b := f.browserOf(f.ann)
		for next, want := range map[string]string{
			"/requests/abc?all=1": "/requests/abc?all=1", "//example.test": "/", `/\example.test`: "/", "": "/",
			"https://example.test": "/", "@example.test": "/", ".example.test": "/", "/a/..//example.test": "/",
			"/\t/example.test": "/", "/callback?code=x": "/",
		} {
			earlier := b.twin()
			equal(t, next, b.post("/link", "token", f.linkOf(f.ann), "next", next).header.Get("Location"), consoleURL+want)
			equal(t, "the earlier session", earlier.isSignedIn(), false)
		}
	})
}

func TestWhateverEndsASessionEndsItsTerminalsAndWatchers(t *testing.T) {
	settings := strings.Replace(consoleRules, "cy: {groups: [audit]}", "cy: {groups: [audit, web]}", 1)
	settings = strings.Replace(settings, "users: [ann, Ann],", "users: [ann], groups: [web],", 1)
	for name, end := range map[string]func(*fixture, *browser){
		"signing out":     func(_ *fixture, b *browser) { b.twin().post("/signout") },
		"the certificate": func(*fixture, *browser) { time.Sleep(time.Minute) },
		"disconnect": func(f *fixture, _ *browser) {
			time.Sleep(4500 * time.Millisecond) // The next check of the session comes before the order.
			contains(f.t, f.ok(f.certify("di"), "disconnect cy"), "Ended 1 connection of cy")
		},
		"removing the user": func(f *fixture, _ *browser) { f.reload(strings.Replace(settings, "cy:", "zed:", 1)) },
		"revoking":          func(f *fixture, _ *browser) { f.reload(settings + "revoked_serials: [42]") },
		"turning it off":    func(f *fixture, _ *browser) { f.reload(strings.Replace(settings, withConsole, "", 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			runOn(t, storetest.NewRemote(t), settings, func(t *testing.T, f *fixture) {
				key := f.certify("cy", "permit-pty")
				f.restartAfter(time.Hour-90*time.Second, settings)
				connection, _, _ := f.startRecorded(f.ann)
				b := f.browserOf(key)
				tabs := []*tab{
					b.mustOpen(terminalTo(webID)), b.mustOpen("/recordings/" + connection + "-1/socket"), b.mustOpen("/live/socket"),
				}
				time.Sleep(30 * time.Second)
				for _, opened := range tabs {
					received, reason := opened.state()
					equal(t, "open before", received != "" && reason == "", true)
				}
				end(f, b)
				time.Sleep(disconnectPromise)
				for i, opened := range tabs {
					_, reason := opened.state()
					equal(t, fmt.Sprint("tab ", i, " has ended"), reason != "", true)
				}
				equal(t, "sessions to instances", f.aws.calls().openStreams(), 1)
				equal(t, "signed in", b.isSignedIn(), false)
			})
		})
	}
}

func TestAReloadEndsAWatcherWhoIsNoLongerAnAuditor(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		connection, keyboard, _ := f.startRecorded(f.ann)
		watcher := f.browserOf(f.certify("cy")).mustOpen("/recordings/" + connection + "-1/socket")
		time.Sleep(10 * time.Second)
		f.reload(strings.Replace(consoleRules, "auditors: [audit]", "", 1))
		_, _ = keyboard.Write([]byte("afterwards"))
		time.Sleep(10 * time.Second)
		received, reason := watcher.state()
		equal(t, "reason", reason, "The configuration no longer allows it.")
		lacks(t, received, "afterwards")
	})
}

func TestASessionKeepsToItsKey(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		first := f.browserOf(f.ann)
		f.restartAfter(12*time.Hour-time.Second, consoleRules)
		equal(t, "within 12 hours", first.isSignedIn(), true)
		time.Sleep(time.Second)
		equal(t, "after them", first.isSignedIn(), false)

		var all []*browser
		for range 21 {
			time.Sleep(time.Second)
			all = append(all, f.browserOf(f.bob))
		}
		equal(t, "sessions", len(slices.DeleteFunc(all, func(b *browser) bool { return !b.isSignedIn() })), 20)
		contains(t, f.ok(f.certify("di"), "disconnect bob"), "voided 20 sign-ins")
	})
}

func TestOnlyTheGatewayCanMakeASession(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		b := f.browserOf(f.bob)
		sessions, err := f.objects.List(t.Context(), string(auth.Session))
		must(t, err)
		content, _, err := f.objects.Get(t.Context(), sessions[0].Key)
		longer := bytes.Replace(content, []byte(`"until":"2000`), []byte(`"until":"2001`), 1)
		must(t, errors.Join(err, f.objects.Put(t.Context(), sessions[0].Key, bytes.NewReader(longer))))
		equal(t, "signed in", b.isSignedIn(), false)
	})
}

var withProviderAndConsole = withSSO("") + withConsole

// leaveForProvider returns the query of the provider's link, and has the provider answer that.
func (f *ssoFixture) leaveForProvider(b *browser, next string) (callback string, link url.Values) {
	f.provider.change(func() { f.provider.discovery = object{"authorization_endpoint": issuer + "/authorize"} })
	address, err := url.Parse(strings.TrimPrefix(b.post("/signin", "next", next).header.Get("Refresh"), "0; url="))
	must(f.t, err)
	link = address.Query()
	f.provider.change(func() { f.provider.claims = f.provider.claims.with(object{"nonce": link.Get("nonce")}) })
	return "/callback?code=" + deviceCode + "&state=" + link.Get("state"), link
}

func TestAProvidersAnswerCountsOnceAndOnlyInItsOwnBrowser(t *testing.T) {
	runSSO(t, withProviderAndConsole, func(t *testing.T, f *ssoFixture) {
		f.provider.change(func() { f.provider.claims = object{} })
		victim, b := f.newBrowser(), f.newBrowser()
		f.leaveForProvider(victim, "")
		callback, link := f.leaveForProvider(b, "/requests")
		equal(t, "redirect", link.Get("redirect_uri"), consoleURL+"/callback")
		contains(t, victim.get(callback).text, "not begun in this browser")
		contains(t, f.newBrowser().get(callback).text, "not begun in this browser")
		equal(t, "exchanges", len(f.provider.requestsTo("/token")), 0)

		thief := b.twin()
		equal(t, "next", b.get(callback).header.Get("Location"), consoleURL+"/requests")
		challenge := sha256.Sum256([]byte(f.provider.requestsTo("/token")[0].Form.Get("code_verifier")))
		equal(t, "challenge", base64.RawURLEncoding.EncodeToString(challenge[:]), link.Get("code_challenge"))
		contains(t, b.get("/machines").text, "web-1")
		contains(t, thief.get(callback).text, "has been used")

		// The provider's token still has the nonce of the sign-in before.
		callback, _ = f.leaveForProvider(victim, "")
		f.provider.change(func() { f.provider.claims = object{"nonce": link.Get("nonce")} })
		equal(t, "another sign-in's token", victim.get(callback).status, http.StatusServiceUnavailable)

		callback, _ = f.leaveForProvider(victim, "")
		time.Sleep(10 * time.Minute)
		contains(t, victim.get(callback).text, "took too long")

		f.provider.change(func() { f.provider.claims = object{"sub": "2"} })
		callback, _ = f.leaveForProvider(victim, "")
		contains(t, victim.get(callback).text, "another account at the provider")
		equal(t, "sign-ins", len(f.events(audit.Console)), 1)

		f.reload(strings.Replace(withProviderAndConsole, "flow: device,", "flow: device, valid_for: 10m,", 1))
		equal(t, "after a shorter valid_for", b.isSignedIn(), false)
	})
}

func TestALinksSessionEndsWithTheKeysSignIn(t *testing.T) {
	runSSO(t, withSSO("valid_for: 1h")+withConsole, func(t *testing.T, f *ssoFixture) {
		f.signIn(f.key)
		time.Sleep(50 * time.Minute)
		b := f.browserOf(f.key)
		time.Sleep(9 * time.Minute)
		equal(t, "before", b.isSignedIn(), true)
		time.Sleep(time.Minute)
		equal(t, "after", b.isSignedIn(), false)
	})
}

func TestACertificatesSourceAddressHoldsForTheBrowser(t *testing.T) {
	run(t, withHTTPS+"trusted_proxies: [10.0.0.1]", func(t *testing.T, f *fixture) {
		key := newSigner()
		certificate := &ssh.Certificate{
			Key: key.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"cy"}, ValidBefore: ssh.CertTimeInfinity,
		}
		certificate.CriticalOptions = map[string]string{"source-address": "127.0.0.1,192.0.2.0/24"}
		must(t, certificate.SignCert(rand.Reader, f.ca))
		signer, err := ssh.NewCertSigner(certificate, key)
		must(t, err)
		tokens, b := []string{f.linkOf(signer), f.linkOf(signer)}, f.newBrowser()
		f.reload(withHTTPS + "trusted_proxies: [127.0.0.1]")
		b.header.Set("X-Forwarded-For", "198.51.100.1")
		contains(t, b.post("/link", "token", tokens[0]).text, "not for the browser's address")
		b.header.Set("X-Forwarded-For", "192.0.2.1")
		b.post("/link", "token", tokens[1])
		equal(t, "inside the block", b.isSignedIn(), true)
		b.header.Set("X-Forwarded-For", "198.51.100.1")
		equal(t, "outside it", b.isSignedIn(), false)
	})
}

func TestWhileTheStoreIsDownPagesFailAndTerminalsCarryOn(t *testing.T) {
	bucket := storetest.NewRemote(t)
	runOn(t, bucket, consoleRules, func(t *testing.T, f *fixture) {
		b := f.browserOf(f.ann)
		terminal := b.mustOpen(terminalTo(webID))
		bucket.Down.Store(true)
		time.Sleep(time.Minute)
		contains(t, b.get("/machines").text, "cannot reach its store")
		equal(t, "signing out", b.post("/signout").status, http.StatusServiceUnavailable)
		_, reason := terminal.state()
		equal(t, "the terminal's end", reason, "")
		bucket.Down.Store(false)
		equal(t, "afterwards", b.isSignedIn(), true)
	})
}
