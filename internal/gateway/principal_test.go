package gateway

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

const keylessRules = `
sso: {issuer: "https://login.example.test", client_id: gateway}
rules:
  - name: on-call
    groups: [ops]
    targets: {tags: {Name: "web-*"}}
    login: {as: [ec2-user]}
    tunnel: {ports: [22, 7], push_key_for: [ec2-user]}
`

// openKeyless connects as a front end other than sshd would, for a user whose only proof is a sign-in.
func (f *fixture) openKeyless() *access.Connection {
	cfg, now := f.gateway.config.Load(), time.Now()
	signIn := policy.SignIn{
		Provider: cfg.SSO.Provider(), Subject: "42", User: "cat", Groups: []string{"ops"},
		Since: now, Until: now.Add(time.Hour),
	}
	identity, err := cfg.IdentifySignedIn(nil, signIn, now)
	must(f.t, err)
	who := access.Principal{Identity: identity, Source: "127.0.0.1:50000"}
	conn, err := f.gateway.access.Open(f.t.Context(), access.NewID(), who, budget.ConnectionCost)
	must(f.t, err)
	return conn
}

func TestAnIdentityNeedNotBeAKey(t *testing.T) {
	run(t, keylessRules, func(t *testing.T, f *fixture) {
		conn := f.openKeyless()
		opened := f.last(audit.Login)
		equal(t, "who", [3]string{opened.User, opened.Subject, opened.Key}, [3]string{"cat", "42", ""})

		tunnel, err := conn.OpenTunnel(access.Channel{Number: 1}, access.Address{Host: "web-1", Port: 22}, "")
		must(t, err)
		equal(t, "keys pushed for a tunnel", len(f.aws.calls().pushes), 0)
		tunnel.Close()
		_, err = conn.OpenTunnel(access.Channel{Number: 2}, access.Address{Host: "db-1", Port: 22}, "")
		equal(t, "db-1 is denied", access.IsDenial(err), true)

		upstream, err := conn.LogIn(policy.Route{Target: "web-1"}, "SSH-2.0-test", nil)
		must(t, err)
		client := ssh.NewClient(upstream.Client, upstream.Client.Channels, upstream.Client.Requests)
		wantWorks(t, client)
		must(t, client.Close())

		f.reload(keylessRules)
		must(t, conn.Cause())
		f.reload(strings.Replace(keylessRules, "client_id: gateway", "client_id: another", 1))
		equal(t, "cause", fmt.Sprint(conn.Cause()), reasonNoLongerAllowed)
		conn.Close(upstream)

		must(t, f.gateway.Drain(t.Context()))
		found, err := history.Search(t.Context(), f.gateway.records, history.Filter{User: "cat", Instance: "web-1"}, 10)
		must(t, err)
		summaries := found.Connections
		if len(summaries) != 1 || summaries[0].Denials != 1 || summaries[0].Reason != reasonNoLongerAllowed {
			t.Errorf("the history has %+v", summaries)
		}
	})
}

func TestNothingNewStartsOnceAKeylessSignInHasExpired(t *testing.T) {
	run(t, keylessRules, func(t *testing.T, f *fixture) {
		conn := f.openKeyless()
		defer conn.Close(nil)
		must(t, conn.DenyIfExpired(access.Channel{}))
		time.Sleep(time.Hour)
		contains(t, fmt.Sprint(conn.DenyIfExpired(access.Channel{})), "the sign-in has expired")
	})
}

func TestANameWithNoProofIsNotUpheld(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		who := access.Principal{Identity: policy.Identity{User: "ann", At: time.Now()}}
		conn, err := f.gateway.access.Open(t.Context(), access.NewID(), who, budget.ConnectionCost)
		must(t, err)
		defer conn.Close(nil)
		equal(t, "cause", fmt.Sprint(conn.Cause()), reasonNoLongerAllowed)
	})
}
