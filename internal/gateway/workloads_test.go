package gateway

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
)

const withWorkload = `
auditors: [ci]
rules: [{name: deploys, groups: [ci], targets: {tags: {Name: "web-*"}}, login: {as: [ec2-user]}}]
workloads:
  - name: deploy
    issuer: ` + issuer + `
    audience: ssm-gateway
    claims: {repository: acme/shop, ref: refs/heads/main}
    groups: [ci]
`

func jobClaims(changes object) object {
	return object{
		"iss": issuer, "aud": "ssm-gateway", "exp": time.Now().Add(5 * time.Minute).Unix(), "jti": rand.Text(),
		"sub": "repo:acme/shop", "repository": "acme/shop", "ref": "refs/heads/main", "run_id": 42, "event_name": "push",
	}.with(changes)
}

func (f *fixture) signInJob(key ssh.Signer, token string) result {
	client := f.connect("signin", key)
	defer func() { _ = client.Close() }()
	return execute(client, "token", token)
}

func TestAJobSignsInOnceForAWhile(t *testing.T) {
	runOn(t, storetest.NewRemote(t), withWorkload, func(t *testing.T, base *fixture) {
		f, other := withProvider(base), base.replica(withWorkload)
		defer other.stop()
		other.gateway.sshd.ProviderTransport = f.provider
		token := f.provider.sign(jobClaims(nil))
		equal(t, "status", f.signInJob(f.key, token+"\r\n").status, 0)
		f.wantFailure(other.signInJob(newSigner(), token), "used already")
		second := newSigner()
		equal(t, "another job", other.signInJob(second, f.provider.sign(jobClaims(object{"sub": "other"}))).status, 0)

		equal(t, "logs in", other.mayLogIn(webRoute, f.key), true)
		login := other.last(audit.Login)
		equal(t, "audit", fmt.Sprint(login.User, login.Claims),
			"deploymap[event_name:push ref:refs/heads/main repository:acme/shop run_id:42]")
		contains(t, f.ok(f.key, "who-can web-1"), "workload  deploy")
		f.ok(f.key, "verify")

		client := f.connect(webRoute, second)
		f.reload(strings.Replace(withWorkload, "heads/main", "heads/release", 1))
		equal(t, "connected under other claims", isConnected(client), false)
		time.Sleep(15 * time.Minute)
		contains(t, other.refusal(webRoute, f.key), "ssh signin@GATEWAY token")

		time.Sleep(2 * sweepInterval)
		marks, err := f.objects.List(t.Context(), auth.TokensPrefix)
		must(t, err)
		equal(t, "records left", len(marks)+len(f.stored()), 0)
		f.wantNoSecrets()
	})
}

func TestOnlyTheWorkloadsOwnTokensCount(t *testing.T) {
	runSSO(t, withWorkload, func(t *testing.T, f *ssoFixture) {
		sign := func(changes object) string { return f.provider.sign(jobClaims(changes)) }
		unsigned := encodePart(object{"alg": "none"}) + "." + encodePart(jobClaims(nil)) + "."
		for token, reason := range map[string]string{
			sign(object{"exp": time.Now().Unix() - 1}):             "has expired",
			sign(object{"aud": "sts.amazonaws.com"}):               "its audience is",
			sign(object{"repository": "stranger/shop"}):            `its repository is "stranger/shop"`,
			sign(object{"ref": "refs/pull/1/merge"}):               "its ref is",
			sign(object{"ref": nil}):                               `its ref is ""`,
			sign(object{"event_name": "pull_request_target"}):      "which a fork can cause",
			sign(object{"pipeline_source": "merge_request_event"}): "which a fork can cause",
			sign(object{"iss": "https://other.example.test"}):      "its issuer is",
			signToken(newProviderKey(), jobClaims(nil)):            "not signed by its issuer",
			unsigned:                    "not signed by its issuer",
			"":                          "takes one token",
			"{}":                        "not an OpenID Connect token",
			strings.Repeat("a", 20<<10): "takes one token",
		} {
			equal(t, "status", f.signInJob(f.key, token).status, 1)
			contains(t, f.last(audit.Denial).Reason, reason)
		}
		f.wantFailure(f.begin(f.key).wait(), "no provider for people")
		equal(t, "records", len(f.stored()), 0)
		for range 150 {
			f.signInJob(f.key, "")
		}
		equal(t, "a stranger's denials are capped", len(f.events(audit.Denial)) < 150, true)
	})
}
