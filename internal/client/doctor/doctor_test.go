package doctor

import (
	"context"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestAFailureBlocksLaterChecksUnlessItIsOptional(t *testing.T) {
	giving := func(err error) func(context.Context) (string, error) {
		return func(context.Context) (string, error) { return "fine", err }
	}
	var out strings.Builder
	first := (&examination{out: &out}).runChecks(t.Context(), []check{
		{name: "a", run: giving(&hint.Error{Problem: "bad", Hint: "Mend a."}), optional: true},
		{name: "b", run: giving(warning{"odd", "Look."})},
		{name: "c", run: giving(nil)},
		{name: "d", run: giving(nil), needsTarget: true},
		{name: "e", run: giving(&hint.Error{Problem: "worse", Hint: "Mend e."})},
		{name: "f", run: giving(nil)},
	})
	const want = "FAIL a bad warn b odd. Look. ok c fine skip d no target given FAIL e worse skip f"
	if got := strings.Join(strings.Fields(out.String()), " "); got != want || first.Hint != "Mend a." {
		t.Errorf("the fix is %q, after:\n%s", first.Hint, out.String())
	}
}

func TestTheChecksFitTheCommandAndTheTarget(t *testing.T) {
	for _, test := range []struct {
		request      Request
		name, ending string
	}{
		{Request{For: SSH}, "web", "target,agent,user,permissions,transport,tunnel,login,login with ssh"},
		{Request{For: Exec}, "web", "tunnel,login,exec"},
		{Request{For: Forward, Database: "orders"}, "web", "endpoint ec2,target,database,agent,transport,forward"},
		{Request{For: Shell}, "asg:web", "group,target,agent,transport,shell"},
		{Request{For: SSH}, "any.ecs:shop/api", "endpoint ec2,target,shell"},
	} {
		d := &examination{Request: test.request, env: &cli.Env{}, query: target.Query{Name: test.name}}
		var names []string
		for _, c := range d.plan() {
			names = append(names, c.name)
		}
		if got := strings.Join(names, ","); !strings.HasSuffix(got, test.ending) {
			t.Errorf("%s of %s: got %s", test.request.For, test.name, got)
		}
	}
}

func TestOptionsThatStopALoginAreNamed(t *testing.T) {
	for _, test := range []struct {
		name, value string
		keyType     keys.Type
		want        string
	}{
		{"compression", "no", keys.Ed25519, ""},
		{"proxyusefdpass", "yes", keys.Ed25519, "ProxyUseFdpass"},
		{"preferredauthentications", "password", keys.Ed25519, "PreferredAuthentications"},
		{"requiredrsasize", "3072", keys.Ed25519, ""},
		{"requiredrsasize", "3072", keys.RSA, "RequiredRSASize"},
		{"pubkeyacceptedalgorithms", "rsa-sha2-256", keys.RSA, ""},
		{"pubkeyacceptedalgorithms", "rsa-sha2-256", keys.Ed25519, "PubkeyAcceptedAlgorithms"},
	} {
		options := settings.Defaults()
		options.KeyType = test.keyType
		err := sshRoute{host: "box", settings: openssh.Settings{{Name: test.name, Value: test.value}}}.checkOptions(options)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestOnlyAnOptionThatTheUserChangedIsBlamed(t *testing.T) {
	route := sshRoute{settings: openssh.Settings{{Name: "ciphers", Value: "3des-cbc"}}}
	const said = "Unable to negotiate: no matching cipher found"
	if changed, usual := route.blamedOption(said, nil), route.blamedOption(said, route.settings); changed != "Ciphers" ||
		usual != "" {
		t.Errorf("blamed %q and %q", changed, usual)
	}
}
