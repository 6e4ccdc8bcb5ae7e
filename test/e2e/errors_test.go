package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestARefusedPortIsTwoLines(t *testing.T) {
	r := rig.New(t, sandbox.Options{})
	wants := []string{"port 2222", "refused", "listens"}
	proxy := r.Proxy("connect", r.Login, "2222")
	proxy.Timeout = 20 * time.Second // It is not worth retrying for longer.
	proxy.StartPiped()
	rig.Same(t, proxy.Fails(append(wants, r.Instance.ID(), "(region ", ", profile ")...).Stdout, "")
	rig.Contains(t, rig.ReadFile(t, r.StateDir+"/ssm-proxy.log"), wants...)
	r.AwaitNoSessions(terminationLimit)
}

func TestAHintUnderSSHNamesAVariableThatWorks(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}, {Name: "web"}}})
	const login = "ec2-user@web.ssm"
	refused := r.SSH(login, "true").Run()
	rig.Contains(t, refused.Stderr, "pass --any. Plain ssh takes such flags as variables: SSM_PROXY_ANY=true.")
	rig.Same(t, r.SSH(login, "echo in").With("SSM_PROXY_ANY=true").OK(), "in\n")

	// A flag on the command line wins over its variable, and our other commands take the flag itself.
	rig.Lacks(t, r.Proxy("connect", "--any=false", login).Fails("--any").Stderr, "SSM_PROXY_")
	rig.Lacks(t, r.Proxy("shell", "web").Fails("--any").Stderr, "SSM_PROXY_")
}

func TestASessionClosedByAWSGivesItsReason(t *testing.T) {
	r := quick(t, sandbox.Options{})
	proxy, _ := connected(r)
	r.Sessions()[0].Close("Your session timed out\r\n\x1b[2Jdue to inactivity")
	rig.Lacks(t, proxy.Fails("Your session timed out", "due to inactivity").Stderr, "\x1b")
}

func TestSecretsReachNeitherStderrNorTheLog(t *testing.T) {
	r := quick(t, sandbox.Options{})
	credentials := r.IssueCredentials(time.Hour)
	r.Setenv("AWS_ACCESS_KEY_ID", credentials.AccessKeyID)
	r.Setenv("AWS_SECRET_ACCESS_KEY", credentials.SecretAccessKey)
	r.Setenv("AWS_SESSION_TOKEN", credentials.SessionToken)
	proxy, _ := connected(r, "-vv", "--resume-timeout", "1s")
	token := r.Sessions()[0].Token()
	r.Inject(sandbox.ResumeSession, sandbox.Fault{
		Code: "InvalidSignatureException",
		Message: "The signature does not match.\n\nThe Canonical String should have been\n" +
			"x-amz-security-token:" + credentials.SessionToken,
	})
	r.Sessions()[0].Reset()

	said := proxy.Wait().Stderr + rig.ReadFile(t, r.StateDir+"/ssm-proxy.log")
	rig.Contains(t, said, "started a session", "does not match")
	rig.Lacks(t, said, token, credentials.SecretAccessKey, credentials.SessionToken, "PRIVATE KEY")
	if info, err := os.Stat(r.StateDir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("state folder: %v, %v", info, err)
	}
}
