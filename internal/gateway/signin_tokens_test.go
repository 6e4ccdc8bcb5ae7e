package gateway

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

func TestBadAnswersSignNobodyIn(t *testing.T) {
	type change func(p *fakeProvider)
	claims := func(changes object) change { return func(p *fakeProvider) { p.claims = changes } }
	thin := func(changes, userInfo object) change {
		return func(p *fakeProvider) {
			p.claims = changes
			p.userInfo = userInfo
		}
	}
	signed := func(sign func(object) string) change { return func(p *fakeProvider) { p.sign = sign } }
	discovery := func(changes object) change { return func(p *fakeProvider) { p.discovery = changes } }
	poll := func(code string) change { return func(p *fakeProvider) { p.pollError = code } }
	unsigned := func(c object) string { return encodePart(object{"alg": "none"}) + "." + encodePart(c) + "." }
	byAnotherKey := func(c object) string { return signToken(newProviderKey(), c) }
	byEmptySecret := func(c object) string {
		text := encodePart(object{"alg": "HS256"}) + "." + encodePart(c)
		mac := hmac.New(sha256.New, nil)
		mac.Write([]byte(text))
		return text + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
	}
	overage := object{
		"groups": nil, "_claim_names": object{"groups": "a"}, "_claim_sources": object{"a": object{"endpoint": issuer}},
	}
	noVerdict := object{"email_verified": nil}
	for name, test := range map[string]struct {
		change change
		reason string
	}{
		"expired":            {claims(object{"exp": 946684000}), "token is expired"},
		"no expiry":          {claims(object{"exp": nil}), "token is expired"},
		"unsigned":           {signed(unsigned), `algorithm "none"`},
		"another key":        {signed(byAnotherKey), "failed to verify"},
		"a shared secret":    {signed(byEmptySecret), `algorithm "HS256"`},
		"no ID token":        {signed(func(object) string { return "" }), "no ID token"},
		"another audience":   {claims(object{"aud": "other"}), "expected audience"},
		"another party":      {claims(object{"aud": []string{"gateway", "other"}, "azp": "other"}), "another client"},
		"another issuer":     {claims(object{"iss": issuer + "/other"}), "different provider"},
		"no subject":         {claims(object{"sub": nil}), "no subject"},
		"unverified":         {claims(object{"email_verified": false}), "has not verified"},
		"not said":           {thin(noVerdict, object{"sub": "1"}), "has not verified"},
		"another's verified": {thin(noVerdict, object{"sub": "1", "email": "b@c", "email_verified": true}), "not verified"},
		"another's UserInfo": {thin(object{"groups": nil}, object{"sub": "2"}), "someone else"},
		"UserInfo is down":   {thin(object{"groups": nil}, nil), "UserInfo endpoint failed"},
		"no name":            {claims(object{"email": 7}), "no claim"},
		"a line break":       {claims(object{"email": "ann\n"}), "not plain text"},
		"a hidden character": {claims(object{"email": "a\u200bnn"}), "not plain text"},
		"a long name":        {claims(object{"email": strings.Repeat("a", 257)}), "too long"},
		"groups as objects":  {claims(object{"groups": []object{{"name": "Web Team"}}}), "not a list of names"},
		"too many groups":    {thin(overage, object{"sub": "1"}), "too many groups"},
		"a huge answer":      {claims(object{"padding": strings.Repeat("a", 1<<20)}), "size limit of 1 MiB"},
		"declined":           {poll("access_denied"), "declined"},
		"an unknown client":  {poll("invalid_client"), "invalid_client"},
		"no device flow":     {discovery(object{"device_authorization_endpoint": nil}), "does not offer"},
		"keys without TLS":   {discovery(object{"jwks_uri": "http://localhost/keys"}), "not https"},
		"a code with ESC":    {func(p *fakeProvider) { p.device = object{"user_code": "\x1b[2J"} }, "not a device"},
	} {
		t.Run(name, func(t *testing.T) {
			runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
				test.change(f.provider)
				f.wantFailure(f.begin(f.key).wait(), "ssm-gatewayd: ")
				contains(t, f.events(audit.Denial, audit.Failure)[0].Reason, test.reason)
				equal(t, "objects", len(f.stored()), 0)
				f.refusal(webRoute, f.key)
			})
		})
	}
}

func TestProvidersDialects(t *testing.T) {
	for name, change := range map[string]func(p *fakeProvider){
		"a thin token": func(p *fakeProvider) {
			p.claims = object{"email_verified": nil, "groups": nil}
			p.userInfo = object{"sub": "1", "email": cat, "email_verified": true, "groups": []string{"Web Team"}}
		},
		"strings": func(p *fakeProvider) { p.claims = object{"email_verified": "true", "groups": "Web Team"} },
		"verification_url": func(p *fakeProvider) {
			p.device = object{"verification_uri": nil, "verification_url": issuer + "/enter"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
				change(f.provider)
				contains(t, f.signIn(f.key), issuer+"/enter")
				wantWorks(t, f.connect(webRoute, f.key))
			})
		})
	}
}

func TestTheSecretAndTheScopesSuitTheProvider(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte("hush\r\n"), 0o600))
	runSSO(t, withSSO(fmt.Sprintf("client_secret_file: %q", path)), func(t *testing.T, f *ssoFixture) {
		f.signIn(f.key)
		f.provider.change(func() {
			f.provider.discovery = object{
				"token_endpoint_auth_methods_supported": []string{"client_secret_post"},
				"scopes_supported":                      []string{"openid", "groups"},
			}
		})
		f.signIn(f.key)
		for _, endpoint := range []string{"/device", "/token"} {
			requests := f.provider.requestsTo(endpoint)
			_, inHeader, _ := requests[0].BasicAuth()
			equal(t, "in the header", inHeader, "hush")
			equal(t, "in the form", requests[1].PostForm.Get("client_secret"), "hush")
			equal(t, "scopes", requests[0].PostForm.Get("scope"), "openid email profile")
			equal(t, "scopes", requests[1].PostForm.Get("scope"), "openid email profile groups")
		}
		must(t, os.Remove(path))
		f.reload(withSSO(fmt.Sprintf("client_secret_file: %q", path)))
		f.wantMetric(`reloads_total{result="failed"} 1`)
	})
}
