package e2e

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestFiveLoginsRenewAConsoleLoginOnceInItsOwnRegion(t *testing.T) {
	r := quick(t, sandbox.Options{RealNames: true})
	r.Setenv("AWS_CA_BUNDLE", r.CAFile())
	session := sandbox.ConsoleLogin{User: "ann", Region: "eu-west-1"}
	if _, err := r.AddConsoleLogin(session); err != nil {
		t.Fatal(err)
	}
	useProfile(r, "region = eu-west-1\nlogin_session = "+session.Session()) // AWS_REGION has the instance's.

	var logins []*rig.Command
	for range 5 {
		logins = append(logins, r.SSH("-o", "ControlPath=none", r.Login, "true").Start())
	}
	for _, login := range logins {
		login.OK()
	}
	if calls := r.Calls(sandbox.CreateOAuth2Token); len(calls) != 1 || calls[0].Region != session.Region {
		t.Errorf("the renewals: %+v", calls)
	}

	r.EndConsoleLogins()
	r.ExpireCredentials()
	ended := r.SSH("-o", "ControlPath=none", r.Login, "true").Run()
	rig.Contains(t, ended.Stderr, "the console login has expired", "Run `aws login --profile work`")
	showsNoSecret(t, ended.Stderr)
}

func TestAWSLoginAndLogoutServeUsToo(t *testing.T) {
	r := ssoRig(t)
	useProfile(r, "")
	r.Command("aws", "login").OK()
	rig.Contains(t, r.Proxy("doctor").Run().Stdout, "the console login of profile work")
	wantCount(t, "tokens", len(r.Calls(sandbox.CreateOAuth2Token)), 1)

	r.ExpireCredentials()
	rig.Contains(t, r.Proxy("list", "-vv").OK(), r.Instance.ID())
	rig.Contains(t, r.Command("aws", "sts", "get-caller-identity").OK(), "user/console")
	wantCount(t, "tokens", len(r.Calls(sandbox.CreateOAuth2Token)), 2)

	rig.Contains(t, r.Command("aws", "logout", "--all").OK(), "Removed 1 ")
	r.Proxy("list").Fails("Run `aws login --profile work`")
	r.Proxy("login").Fails("Run `aws login --profile work`")
}
