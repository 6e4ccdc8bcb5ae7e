package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

// withoutUsers ends on line 4.
const withoutUsers = `listen: 127.0.0.1:0
state_dir: state
audit_log: "-"
rules: [{name: a, groups: [ops], targets: {tags: {Name: "*"}}, login: {as: [root]}}]
`

func newCA(t *testing.T) (signer ssh.Signer, quoted string) {
	_, key, _ := ed25519.GenerateKey(nil)
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return signer, fmt.Sprintf("%q", strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))))
}

func mustParseWith(t *testing.T, settings string) *Config {
	t.Helper()
	config, err := Parse([]byte(withoutUsers + settings))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestPrincipalsAreGroupsOnlyFromAMarkedCA(t *testing.T) {
	plain, plainKey := newCA(t)
	marked, markedKey := newCA(t)
	stranger, _ := newCA(t)
	const format = "users: {ann: {}}\nuser_cas: [%s, {key: %s, groups_from_principals: %t}]"
	config := mustParseWith(t, fmt.Sprintf(format, plainKey, markedKey, true))
	unmarked := mustParseWith(t, fmt.Sprintf(format, plainKey, markedKey, false))
	for _, test := range []struct {
		ca         ssh.Signer
		principals []string
		want       string
	}{
		{plain, []string{"ops", "ann"}, "ann [] false"},
		{plain, []string{"joiner", "ops"}, "refused"},
		{marked, []string{"ann", "ops"}, "ann [ops] true"},
		{marked, []string{"Jo O'Neil", "ann", "ops"}, "Jo O'Neil [ann ops] true"},
		{marked, []string{"Ann", "ops"}, "refused"},
		{marked, []string{"ops"}, "ops [] false"},
		{marked, []string{"a\nb", "ops"}, "refused"},
		{stranger, []string{"ann", "ops"}, "refused"},
	} {
		certificate := &ssh.Certificate{
			Key: stranger.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: test.principals,
			ValidBefore: ssh.CertTimeInfinity,
		}
		if err := certificate.SignCert(rand.Reader, test.ca); err != nil {
			t.Fatal(err)
		}
		got := "refused"
		id, err := config.Identify(certificate, time.Now())
		if err == nil {
			got = fmt.Sprintf("%s %v %t", id.User, id.Groups, config.MayDoAnything(id))
		}
		if got != test.want {
			t.Errorf("%q: got %s, want %s", test.principals, got, test.want)
		}
		if len(id.Groups) > 0 && unmarked.Upholds(id, time.Now()) {
			t.Errorf("%q keeps its groups when the CA loses its mark", test.principals)
		}
	}
}

func TestAProviderNeedsNoUsers(t *testing.T) {
	for _, issuer := range []string{"https://login.example.test/a/", "http://127.0.0.1:1", "http://[::1]:1"} {
		config := mustParseWith(t, fmt.Sprintf("sso: {issuer: %q, client_id: a}", issuer))
		if warnings := config.Warnings(); len(warnings) > 0 {
			t.Errorf("got warnings %q", warnings)
		}
		got := fmt.Sprint(config.SSO.UserClaim, " ", config.SSO.GroupsClaim, " ", time.Duration(config.SSO.ValidFor))
		if got != "email groups 12h0m0s" {
			t.Errorf("the defaults are %s", got)
		}
	}
}

func TestFaultsInSettingsOfIdentity(t *testing.T) {
	_, key := newCA(t)
	const provider = "sso: {issuer: https://a.test, client_id: a, "
	for settings, want := range map[string]string{
		"sso: {issuer: http://a.test, client_id: a}":           "http is for loopback only",
		"sso: {issuer: http://127.0.0.1.a.test, client_id: a}": "http is for loopback only",
		"sso: {issuer: a.test, client_id: a}":                  "issuer needs a URL",
		"sso: {issuer: https://a.test}":                        "needs a client_id",
		provider + "valid_for: 0s}":                            "more than 0",
		provider + "max_pending: 0}":                           "at least 1",
		provider + "scopes: [email]}":                          "must include openid",
		provider + "client_secret: a}":                         "unknown key",
		"users: {ann: {expires: 31/01/2030}}":                  "a date such as",
		"users: {ann: {expires: 2030-01-31T18:00:00}}":         "a date such as",
		"user_cas: [{key: " + key + ", groups: true}]":         "unknown key",
		"user_cas: [{groups_from_principals: true}]":           "needs a key",
	} {
		_, err := Parse([]byte(withoutUsers + settings))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "line 5: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
}
