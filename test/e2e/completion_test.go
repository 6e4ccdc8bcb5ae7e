package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// offered returns the description of each offer.
func offered(r *rig.Rig, words ...string) map[string]string {
	offers := map[string]string{}
	for line := range strings.Lines(r.Proxy(append([]string{"__complete"}, words...)...).Run().Stdout) {
		if text, description, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t"); !strings.HasPrefix(text, ":") {
			offers[text] = description
		}
	}
	return offers
}

// awaitOffers presses Tab again, as a user would, since a busy machine may miss the first answer.
func awaitOffers(r *rig.Rig, want string, words ...string) (offers map[string]string) {
	r.T.Helper()
	defer func() {
		if r.T.Failed() {
			r.T.Logf("%q was last offered %q", words, offers)
		}
	}()
	rig.Await(r.T, "the offers "+want, func() bool {
		offers = offered(r, words...)
		return slices.Equal(slices.Sorted(maps.Keys(offers)), strings.Fields(want))
	})
	return offers
}

func TestCompletionOffersOnlyNamesThatLeadWhereTheySay(t *testing.T) {
	staging := rig.AccountOf("staging")
	r := listedFleet(t, []sandbox.InstanceSpec{
		{Name: "a-one"}, {Name: "a-one", State: sandbox.Stopped},
		{Name: "a-twin"}, {Name: "a-twin"},
		{Name: "a-case"}, {Name: "A-Case", State: sandbox.Stopped},
		{Name: "a.eu-west-1"}, {Name: "a-db.staging.ssm"}, {Name: "a=b"}, {Name: "a $(b)\n:0"},
		{Name: "a-rack", ID: "mi-0123456789abcdef0"},
		{Name: "a-db", Account: staging, Region: "eu-west-1"},
		{Name: "a-one", Account: staging}, {Name: "a-one", Account: staging, Region: "eu-west-1"},
	}, "staging")
	offers := awaitOffers(r, "a-db.staging.ssm a-db.staging.ssm.us-east-1 a-one a-one.eu-west-1.staging.ssm "+
		"a-one.us-east-1.staging.ssm a-rack a.eu-west-1.us-east-1", "ssh", "a")
	isolateSSH(r)
	for text, description := range offers {
		settings := r.Proxy("ssh", "-TG", "me@"+text).OK()
		rig.Contains(t, settings, "\nhostname "+strings.Fields(description)[0]+"\n")
	}

	rig.Same(t, awaitOffers(r, "a-twin", "list", "a-t")["a-twin"], "2 instances")
	awaitOffers(r, "a-twin", "exec", "a-one", "a-t")
	rig.Same(t, r.Proxy("__complete", "exec", "a-one", "--", "a-t").Run().Stdout, ":4\n")
	awaitOffers(r, "me@A-rack", "shell", "me@A-r")
	awaitOffers(r, "a-one", "forward", "--profile", "prod", "a-o")
	hostile := r.Instances()[9].ID()
	rig.Same(t, awaitOffers(r, hostile, "connect", hostile)[hostile], `a $(b)\n:0 running`)

	r.Write("a-report/x", "")
	awaitOffers(r, "a-rack: a-report/", "cp", "file", "a-r")
	rig.Same(t, r.Proxy("__complete", "cp", "./a").Run().Stdout, ":0\n")
	rig.Same(t, r.Proxy("__complete", "cp", "a-one:/e").Run().Stdout, ":4\n")
	rig.Contains(t, r.Proxy("completion", "bash").OK(), "__complete")
}

func TestCompletionAsksNothing(t *testing.T) {
	r := listedFleet(t, make([]sandbox.InstanceSpec, 1))
	addToAWSConfig(r, "[profile mfa]\nsource_profile = prod\nregion = us-east-1\n"+
		"role_arn = arn:aws:iam::"+sandbox.Account+":role/admin\nmfa_serial = arn:aws:iam::"+sandbox.Account+":mfa/me\n")
	var screen rig.Output
	tab := r.Proxy("__complete", "ssh", "--profile", "mfa", "")
	tab.StartOnTerminal(&screen)
	rig.Same(t, tab.Wait().Stdout, ":4\n")
	rig.Await(t, "the fetch to end", func() bool { return !r.Running("ssm-proxy") })
	rig.Same(t, screen.String(), "")
}
