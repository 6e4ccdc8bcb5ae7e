package awsconfig

import (
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
)

func TestWhichPortalIsSignedInTo(t *testing.T) {
	const (
		corp  = "[sso-session corp]\n{portal}\n"
		acme  = "[sso-session 'Acme Corp']\n{portal}\n"
		inDev = "[profile dev]\nsso_session = corp\n{sso}\n"
	)
	w := newWorld(t)
	for _, c := range []struct{ config, profile, session, want, refusal string }{
		{config: corp + acme, session: "Acme Corp", want: "Acme Corp"},
		{config: corp + acme + inDev, profile: "dev", session: "Acme Corp", want: "Acme Corp"},
		{config: corp + cydByDefault, session: "corp", want: "corp"},
		{config: acme, want: "Acme Corp"},
		{config: corp + acme + inDev, want: "corp"},
		{config: corp + inDev + cydByDefault, want: "corp"},
		{config: corp + acme, refusal: "--sso-session, such as 'Acme Corp' or corp"},
		{config: corp + acme, session: "crop", refusal: "Did you mean"},
		{config: "[sso-session corp]\nsso_region = us-east-1", session: "corp", refusal: "has no sso_start_url"},
		{config: cydByDefault, refusal: "`aws login --profile default`"},
		{config: corp + roleFromCyd, profile: "default", refusal: "`aws login --profile base`"},
	} {
		w.use(c.config)
		portal, err := FindPortal(Options{Profile: c.profile}, c.session)
		if err == nil {
			if portal.Name() != c.want {
				t.Errorf("%+v: got %s", c, portal.Name())
			}
		} else if said := awsapi.Explain(err); c.refusal == "" || !strings.Contains(said.Problem+said.Hint, c.refusal) {
			t.Errorf("%+v: got %s. %s", c, said.Problem, said.Hint)
		}
	}
}

func TestWhichFailuresOneSignInMends(t *testing.T) {
	w := newWorld(t)
	w.use("[sso-session x]\n{portal}\n[sso-session y]\n{portal}\n" +
		"[profile x1]\nsso_session = x\n{sso}\n[profile y1]\nsso_session = y\n{sso}\n" +
		"[profile x2]\nrole_arn = arn:aws:iam::333333333333:role/a\nsource_profile = x1\n" +
		"[profile c1]\n" + asCyd + "[profile c2]\n" + asCyd + "[profile d1]\n" + asDi +
		"[profile h1]\ncredential_process = false\n")
	failures := map[string]error{}
	for _, name := range []string{"x1", "x2", "y1", "c1", "c2", "d1", "h1"} {
		_, failures[name] = whoAmI(t, w.load(Options{Profile: name}))
	}
	for a := range failures {
		for b := range failures {
			if want := a[0] == b[0] && a != "h1"; SameSignIn(failures[a], failures[b]) != want {
				t.Errorf("%s and %s: want %v for %v and %v", a, b, want, failures[a], failures[b])
			}
		}
	}
}
