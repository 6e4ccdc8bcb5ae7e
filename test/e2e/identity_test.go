package e2e

import (
	"io"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const roleProfile = "source_profile = base\nrole_arn = " + sandbox.RoleARN

// passAnHour makes the credentials expire, and the service close the websocket.
func passAnHour(r *rig.Rig) {
	r.ExpireCredentials()
	r.Sessions()[0].Bye()
}

// wasAlways checks who started, resumed and ended the sessions.
func wasAlways(r *rig.Rig, sessionName string) {
	r.T.Helper()
	resumed := false
	for _, call := range r.Calls(sandbox.StartSession, sandbox.ResumeSession, sandbox.TerminateSession) {
		if call.Caller != "" && call.RoleSessionName != sessionName {
			r.T.Errorf("%s was called by %s, not by %s", call.Operation, call.Caller, sessionName)
		}
		resumed = resumed || call.Operation == sandbox.ResumeSession && call.Outcome == sandbox.OK
	}
	if !resumed {
		r.T.Error("no session was resumed")
	}
}

func useWebIdentity(r *rig.Rig, subject string) {
	r.Setenv("AWS_ACCESS_KEY_ID", "")
	r.Setenv("AWS_ROLE_ARN", sandbox.RoleARN)
	r.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", r.Write("token", sandbox.WebIdentityToken(subject)))
}

func TestALoginUnderARoleOutlivesItsCredentials(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		prepare func(*rig.Rig)
		person  string
	}{
		"a role": {func(r *rig.Rig) { useProfile(r, roleProfile) }, "sandbox"},
		"a chain of roles": {func(r *rig.Rig) {
			useProfile(r, "source_profile = hop\nrole_arn = "+sandbox.RoleARN+"\n[profile hop]\n"+roleProfile+"-hop")
		}, "sandbox"},
		"a named session": {func(r *rig.Rig) { useProfile(r, roleProfile+"\nrole_session_name = ann") }, "ann"},
		"web identity":    {func(r *rig.Rig) { useWebIdentity(r, "ann@example.com") }, "ann@example.com"},
	} {
		t.Run(name, func(t *testing.T) {
			r := quick(t, sandbox.Options{})
			test.prepare(r)
			ssh := r.SSH(r.Login, "cat")
			stdin := ssh.StartPiped()
			for _, hour := range []string{"first", "second"} {
				echoes(r, ssh, stdin, hour)
				passAnHour(r)
			}
			_, _ = io.WriteString(stdin, "third")
			_ = stdin.Close()
			rig.Same(t, ssh.OK(), "firstsecondthird")
			wasAlways(r, test.person)
		})
	}
}

func TestOnlyItsOwnerResumesASession(t *testing.T) {
	r := quick(t, sandbox.Options{})
	useProfile(r, roleProfile+"\nrole_session_name = ann")
	proxy, _ := connected(r)
	useProfile(r, roleProfile+"\nrole_session_name = ann-marie")
	passAnHour(r)
	proxy.Fails("ssm:ResumeSession", "ann-marie")
	r.Sessions()[0].Close("") // nor may a stranger end it
}

func TestThePluginResumesAsTheCLIsRoleSession(t *testing.T) {
	r := quick(t, sandbox.Options{})
	usePlugin(r)
	useProfile(r, roleProfile)
	serveEcho(r.Instance)
	cli := startSession(r, "--document-name", "AWS-StartSSHSession", "--parameters", "portNumber="+echoPort)
	stdin := cli.StartPiped()
	echoes(r, cli, stdin, "before")
	passAnHour(r)
	echoes(r, cli, stdin, "after")
	_ = stdin.Close()
	cli.Wait()

	name := r.Calls(sandbox.StartSession)[0].RoleSessionName
	if !strings.HasPrefix(name, "botocore-session-") {
		t.Errorf("the CLI called itself %q", name)
	}
	wasAlways(r, name)
}

func TestTheGatewayResumesInItsUsersName(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ role, person string }{
		"a rule's role": {"role: '" + sandbox.RoleARN + "-gateway', ", "ssm-gatewayd.dev1"},
		"its own role":  {"", "gateway-pod"},
	} {
		t.Run(name, func(t *testing.T) {
			r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}}})
			useWebIdentity(r, "gateway-pod")
			g := r.NewGateway("gateway", teamUsers+"\nrules:\n  - {name: all, users: [dev1], "+test.role+
				"targets: {tags: {Name: web}}, login: {as: [ec2-user]}}").Serve()
			ssh := g.As("dev1", "ssh", "ec2-user+web@gateway", "cat")
			stdin := ssh.StartPiped()
			echoes(r, ssh, stdin, "before")
			passAnHour(r)
			echoes(r, ssh, stdin, "after")
			_ = stdin.Close()
			ssh.Wait()
			wasAlways(r, test.person)
		})
	}
}
