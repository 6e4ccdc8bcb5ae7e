package gateway

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

func TestASignedInKeyLogsInUntilItExpires(t *testing.T) {
	runSSO(t, withSSO("valid_for: 12m"), func(t *testing.T, f *ssoFixture) {
		equal(t, "banners", f.refusal(webRoute, f.key), "")
		screen := f.signIn(f.key)
		for _, part := range []string{issuer + "/enter", "ABCD-EFGH", "Signed in as " + cat + " until 2000-01-01 00:12"} {
			contains(t, screen, part)
		}
		event := f.last(audit.SignIn)
		got := fmt.Sprint(event.User, event.Key, event.Subject, event.Groups, event.Expires.Sub(event.Time))
		equal(t, "event", got, fmt.Sprint(cat, fingerprint(f.key), "1", []string{"Web Team"}, 12*time.Minute))
		f.wantMetric(`sign_ins_total{result="ok"} 1`)
		equal(t, "logins", len(f.events(audit.Login)), 0)

		time.Sleep(12*time.Minute - time.Second)
		client := f.connect(webRoute, f.key)
		wantWorks(t, client)
		equal(t, "user", f.last(audit.Login).User, cat)
		f.startCat(client)
		time.Sleep(time.Second)
		contains(t, f.refusal(webRoute, f.key), "sign-in has expired")
		contains(t, execute(client, "echo hello", "").stderr, "sign-in has expired")
		equal(t, "the running command goes on", isConnected(client), true)
	})
}

func TestExpiredSignInsAreSwept(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		config := f.gateway.config.Load()
		endedAgo := func(user string, ago time.Duration) ssh.Signer {
			key := newSigner()
			until := time.Now().Add(-ago)
			signIn := policy.SignIn{Provider: config.SSO.Provider(), Subject: user, User: user, Since: until, Until: until}
			noAudit := func() error { return nil }
			must(t, auth.SaveSignIn(t.Context(), f.gateway.records, config, key.PublicKey(), signIn, noAudit))
			return key
		}
		endedAgo("old", 72*time.Hour)
		recent := endedAgo("recent", 70*time.Hour)
		f.signIn(f.key)
		equal(t, "objects before", len(f.stored()), 6)
		time.Sleep(sweepInterval)
		equal(t, "objects after", len(f.stored()), 4)
		contains(t, f.refusal(webRoute, recent), "sign-in has expired")
		wantWorks(t, f.connect(webRoute, f.key))
	})
}

func TestAListedNameAddsItsGroupsAndItsExpiry(t *testing.T) {
	entry := `  "Cat O'Neil": {groups: ["Web Team"], expires: 2000-01-01T00:01:00Z}`
	runSSO(t, entry+withSSO("user_claim: name"), func(t *testing.T, f *ssoFixture) {
		f.provider.claims = object{"name": "Cat O'Neil", "groups": nil, "email_verified": nil}
		f.provider.userInfo = object{"sub": "1"}
		f.signIn(f.key)
		client := f.connect(webRoute, f.key)
		wantWorks(t, client)
		pattern := regexp.MustCompile(`^ssm-gatewayd user=Cat-O-Neil=[0-9a-f]{24} connection=\w+$`)
		equal(t, f.aws.calls().reasons[0], pattern.MatchString(f.aws.calls().reasons[0]), true)

		time.Sleep(time.Minute)
		equal(t, "connected", isConnected(client), false)
		f.refusal(webRoute, f.key)
		f.wantFailure(f.begin(f.key).wait(), "has expired")
	})
}

func TestANameInAnotherCaseShedsNoExpiryAndNoRecording(t *testing.T) {
	const recorded = `
  - {name: watched, users: [dan@example.test], targets: {tags: {Name: "*"}}, login: {as: [ec2-user], record: true}}`
	for name, settings := range map[string]string{
		"in users":  "  dan@example.test: {expires: 1999-01-01}" + withSSO(""),
		"in a rule": strings.Replace(withSSO(""), teamRule, recorded+teamRule, 1),
	} {
		t.Run(name, func(t *testing.T) {
			runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
				f.provider.become("Dan@example.test", "Web Team")
				f.signIn(f.key)
				client := f.connect(webRoute, f.key)
				f.reload(settings)
				equal(t, "connected", isConnected(client), false)
				f.refusal(webRoute, f.key)
				f.wantFailure(f.begin(newSigner()).wait(), `differs only in case from "dan@example.test"`)
			})
		})
	}
}

func TestOnlyAPlainUnlistedKeyThatHasSignedIsSignedIn(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		revoked := newSigner()
		f.reload(withSSO("") + fmt.Sprintf("revoked_keys: [%q]", keyText(revoked)))
		contains(t, f.refusal("signin"), "ssh-keygen")
		contains(t, f.refusal("signin", f.ann), "needs no sign-in")
		contains(t, f.refusal("signin", revoked), "revoked")
		contains(t, f.refusal("signin", f.certify("ann")), "a certificate cannot")
		f.refusal("signin", borrowedKey{Signer: newSigner(), offered: f.key.PublicKey()})
		equal(t, "requests to the provider", len(f.provider.requests), 0)

		unused := newSigner()
		contains(t, f.signIn(f.ann, revoked, f.certify("ann"), f.key, unused), fingerprint(f.key))
		f.refusal(webRoute, unused)
		client, err := f.tryConnect(webRoute, unused, f.key)
		must(t, err)
		wantWorks(t, client)

		late := f.begin(unused)
		f.reload(withSSO("") + fmt.Sprintf("revoked_keys: [%q, %q]", keyText(unused), keyText(f.key)))
		f.wantFailure(late.wait(), "revoked")
		equal(t, "connected", isConnected(client), false)
		f.refusal(webRoute, f.key)
	})
}

func TestAKeyHasOnePersonAndANameOneAccount(t *testing.T) {
	runSSO(t, withSSO("valid_for: 12m"), func(t *testing.T, f *ssoFixture) {
		f.signIn(f.key)
		time.Sleep(time.Minute)
		renewal := f.signIn(f.key)
		contains(t, renewal, "already signed in as "+cat+" until 2000-01-01 00:12")
		contains(t, renewal, "Signed in as "+cat+" until 2000-01-01 00:13")

		f.provider.change(func() { f.provider.claims = object{"sub": "2"} })
		f.wantFailure(f.begin(newSigner()).wait(), "another account at the provider")
		f.provider.become("dan@example.test", "Web Team")
		f.wantFailure(f.begin(f.key).wait(), "signed in as someone else")
		equal(t, "objects", len(f.stored()), 2)
		equal(t, "sign-ins", len(f.events(audit.SignIn)), 2)

		time.Sleep(12 * time.Minute)
		contains(t, f.signIn(f.key), "Signed in as dan@example.test")
	})
}

func TestSomeoneWithNoRuleIsToldSo(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		f.provider.become("dan@example.test", "Sales")
		f.wantFailure(f.begin(f.key).wait(), "no rule lets dan@example.test reach anything")
		equal(t, "objects", len(f.stored()), 0)
		equal(t, "groups", fmt.Sprint(f.last(audit.Denial).Groups), "[Sales]")
		f.wantMetric(`sign_ins_total{result="refused"} 1`)
	})
}

func TestAnApplicantCanOpenNothingElse(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		// Not even a key that is already signed in gets anywhere under this user name.
		f.signIn(f.key)
		idle := f.connect("signin", f.key)
		pending := f.begin(f.key)
		_, err := idle.Dial("tcp", "web-1:22")
		contains(t, fmt.Sprint(err), "only for signing in")
		_, err = pending.client.NewSession()
		contains(t, fmt.Sprint(err), "only for signing in")
		_, err = pending.client.Listen("tcp", "127.0.0.1:0")
		contains(t, fmt.Sprint(err), "denied")
		contains(t, fmt.Sprint(f.session(idle).RequestSubsystem("sftp")), "failed")
		equal(t, "lookups", f.aws.calls().lookups, 0)

		_, _ = pending.keyboard.Write(make([]byte, 4*maxSignInInput))
		equal(t, "connected after a flood", isConnected(pending.client), false)
		time.Sleep(handshakeTimeout + time.Second)
		equal(t, "connected while idle", isConnected(idle), false)
	})
}

func TestPendingSignInsAreCapped(t *testing.T) {
	settings := withSSO("max_pending: 3, max_pending_per_source: 2") +
		"trusted_proxies: [127.0.0.1]\nlimits: {handshakes_per_source: 1}"
	runSSO(t, settings, func(t *testing.T, f *ssoFixture) {
		f.provider.pollError = "authorization_pending"
		from := func(source string) *pendingSignIn {
			socket := f.socket()
			_, err := io.WriteString(socket, "PROXY TCP4 "+source+" 127.0.0.1 1 2\r\n")
			must(t, err)
			return f.beginOn(socket, newSigner())
		}
		first := from("192.0.2.1")
		from("192.0.2.1")
		f.wantFailure(from("192.0.2.1").wait(), "too many sign-ins")
		last := from("192.0.2.2")
		f.wantFailure(from("192.0.2.3").wait(), "too many sign-ins")
		f.wantMetric("pending_sign_ins 3")

		// To leave and come back gets no more codes.
		_, _ = first.keyboard.Write([]byte("\x03"))
		f.wantFailure(first.wait(), "interrupted")
		f.wantFailure(from("192.0.2.1").wait(), "too many sign-ins")
		equal(t, "codes", len(f.provider.requestsTo("/device")), 3)
		time.Sleep(minSignInTime + time.Second)
		again := from("192.0.2.1")

		f.wantFailure(last.wait(), "not entered in time")
		f.wantFailure(again.wait(), "not entered in time")
		f.wantMetric("pending_sign_ins 0")
	})
}

func TestUnknownKeysCauseBoundedReadsAndLockNobodyOut(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		f.signIn(f.key)
		for range 2000 {
			_, _ = f.gateway.access.SignIns.Find(newSigner().PublicKey())
		}
		f.refusal(webRoute, newSigner(), newSigner())
		wantWorks(t, f.connect(webRoute, f.key))
		if reads := f.lookups.reads.Load(); reads > 250 {
			t.Errorf("the store was read %d times", reads)
		}
		_, err := auth.VoidSignIns(t.Context(), f.gateway.records.Shared, cat)
		must(t, err)
		f.gateway.access.SignIns.Forget()
		f.refusal(webRoute, f.key)
	})
}

func TestOutagesOfTheProviderAndTheStore(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		pending := f.begin(f.key)
		f.provider.change(func() { f.provider.outages = 2 })
		equal(t, "status after two lost polls", pending.wait().status, 0)

		f.provider.change(func() { f.provider.outages = 100 })
		f.wantFailure(f.begin(newSigner()).wait(), "failed at the provider")
		f.wantMetric(`sign_ins_total{result="failed"} 1`)
		wantWorks(t, f.connect(webRoute, f.key))
		wantWorks(t, f.connect(webRoute, f.ann))

		f.lookups.isDown.Store(true)
		contains(t, f.refusal(webRoute, f.key), "only listed keys work")
		f.wantMetric("sign_in_lookup_errors_total 1")
		began := time.Now()
		client, err := f.tryConnect(webRoute, newSigner(), newSigner(), f.key, f.ann)
		must(t, err)
		equal(t, "the wait, for one key only", time.Since(began), 5*time.Second)
		wantWorks(t, client)
		equal(t, "user", f.last(audit.Login).User, "ann")
	})
}

func TestNoSignInIsStoredUnlessItIsAudited(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		pending := f.begin(f.key)
		must(t, f.gateway.access.Audit.Close())
		f.wantFailure(pending.wait(), "failed at the gateway")
		equal(t, "objects", len(f.stored()), 0)
	})
}

func TestVoidingSignIns(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		second := newSigner()
		dans := newSigner()
		f.signIn(f.key)
		f.signIn(second)
		f.provider.become("../../dan", "Web Team")
		f.signIn(dans)
		// The sign-in is voided after the key has been found acceptable.
		f.refusal(webRoute, hookedSigner{Signer: f.key, beforeSigning: func() {
			count, err := auth.VoidSignIns(t.Context(), f.gateway.records.Shared, cat)
			must(t, err)
			equal(t, "voided", count, 2)
		}})
		f.refusal(webRoute, second)
		wantWorks(t, f.connect(webRoute, dans))
	})
}

func TestARecordOfANewerVersionIsNeitherUsedNorReplaced(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		f.signIn(f.key)
		must(t, f.gateway.records.Save(t.Context(), f.stored()[0].Key, map[string]int{"version": 2}))
		f.refusal(webRoute, f.key)
		f.wantFailure(f.begin(f.key).wait(), "failed at the gateway")

		second := newSigner()
		f.signIn(second)
		_, err := f.tryConnect(webRoute, f.key, second)
		must(t, err)
		count, err := auth.VoidSignIns(t.Context(), f.gateway.records.Shared, cat)
		equal(t, "voided", count, 1)
		contains(t, fmt.Sprint(err), "newer ssm-gatewayd")
	})
}

func TestAnotherProviderOrNoneEndsSignIns(t *testing.T) {
	for name, settings := range map[string]string{
		"no provider":    baseRules,
		"another issuer": strings.Replace(withSSO(""), issuer, issuer+"/other", 1),
		"another claim":  withSSO("user_claim: name"),
	} {
		t.Run(name, func(t *testing.T) {
			runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
				f.signIn(f.key)
				client := f.connect("anyone", f.key)
				f.reload(withSSO(""))
				equal(t, "connected after a plain reload", isConnected(client), true)
				f.reload(settings)
				equal(t, "connected", isConnected(client), false)
				f.refusal(webRoute, f.key)
			})
		})
	}
}

func TestAPendingSignInDoesNotOutliveTheGateway(t *testing.T) {
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		f.provider.pollError = "authorization_pending"
		f.begin(f.key)
		must(t, f.gateway.Drain(context.Background()))
		contains(t, f.last(audit.Denial).Reason, "shutting down")
	})
}

func TestAnOSUserMayBeCalledSignin(t *testing.T) {
	settings := strings.ReplaceAll(baseRules, "ec2-user", "signin")
	run(t, settings, func(t *testing.T, f *fixture) {
		f.tunnel(f.connect("signin", f.bob), "web-1:22")
		equal(t, "pushed for", f.last(audit.Channel).OSUser, "signin")
		equal(t, "banners", f.refusal("signin", newSigner()), "")

		f.reload(settings + "sso: {issuer: " + issuer + ", client_id: gateway, flow: device}")
		wantWorks(t, f.connect("signin+web-1", f.ann))
		contains(t, strings.Join(f.gateway.config.Load().Warnings(), "\n"), "starts a sign-in")
	})
}
