package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestFailuresAreTwoLines(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*rig.Rig)
		port  string
		wants []string
	}{
		"no credentials": {spoil: func(r *rig.Rig) {
			r.Setenv("AWS_ACCESS_KEY_ID", "")
			r.Setenv("AWS_SECRET_ACCESS_KEY", "")
		}, wants: []string{"no AWS credentials", "aws configure"}},
		"no default profile": {spoil: func(r *rig.Rig) {
			r.Setenv("AWS_ACCESS_KEY_ID", "")
			r.Setenv("AWS_SECRET_ACCESS_KEY", "")
			r.Setenv("AWS_CONFIG_FILE", r.Write("aws-config", "[profile bare]\nregion = eu-west-1\n"+
				"[profile work]\ncredential_process = false\n[profile 'my lab']\ncredential_process = false\n"))
		}, wants: []string{"no AWS credentials", "AWS_PROFILE, such as 'my lab' or work."}},
		"no region": {spoil: func(r *rig.Rig) {
			r.Setenv("AWS_REGION", "")
			r.Setenv("AWS_DEFAULT_REGION", "")
		}, wants: []string{"no AWS region", "--region"}},
		"no such profile": {
			spoil: func(r *rig.Rig) { r.Setenv("SSM_PROXY_PROFILE", "prod") },
			wants: []string{`no AWS profile "prod"`},
		},
		"access denied": {
			spoil: func(r *rig.Rig) { r.Deny("ssm:StartSession") },
			wants: []string{"access denied", "IAM action ssm:StartSession"},
		},
		"websocket denied": {
			spoil: func(r *rig.Rig) { r.Deny("ssmmessages:OpenDataChannel") },
			wants: []string{"403", "IAM action ssmmessages:OpenDataChannel"},
		},
		"not connected": {
			spoil: func(r *rig.Rig) { r.Instance.SetConnected(false) },
			wants: []string{"not connected", "region us-east-1, profile default", "The instance is running"},
		},
		"wrong region": {
			spoil: func(r *rig.Rig) { r.Setenv("SSM_PROXY_REGION", "eu-west-3") },
			wants: []string{"not connected", "region eu-west-3"},
		},
		"wrong secret": {
			spoil: func(r *rig.Rig) { r.Setenv("AWS_SECRET_ACCESS_KEY", "wrong") },
			wants: []string{"Check the credentials"},
		},
		"unknown document": {
			spoil: func(r *rig.Rig) { r.Setenv("SSM_PROXY_DOCUMENT", "Nope") },
			wants: []string{"InvalidDocument", "--document"},
		},
		"API unreachable": {
			spoil: func(r *rig.Rig) { r.Setenv("AWS_ENDPOINT_URL", "http://"+closedPort(t)) },
			wants: []string{"cannot reach 127.0.0.1", "Check the network"},
		},
		"port refused": {spoil: func(*rig.Rig) {}, port: "2222", wants: []string{"port 2222", "refused", "listens"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, sandbox.Options{})
			test.spoil(r)
			arguments := []string{"connect", r.Login}
			if test.port != "" {
				arguments = append(arguments, test.port)
			}
			proxy := r.Proxy(arguments...)
			proxy.Timeout = 20 * time.Second // None of these is worth retrying for longer.
			proxy.StartPiped()
			result := proxy.Fails(append(test.wants, r.Instance.ID(), "(region ", ", profile ")...)
			rig.Same(t, result.Stdout, "")
			rig.Contains(t, rig.ReadFile(t, r.StateDir+"/ssm-proxy.log"), test.wants...)
			r.AwaitNoSessions(terminationLimit)
		})
	}
}

func TestAHintUnderSSHNamesAVariableThatWorks(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}, {Name: "web"}}})
	const login = "ec2-user@web.ssm"
	refused := r.SSH(login, "true").Run()
	rig.Contains(t, refused.Stderr, "pass --any. Plain ssh takes such flags as variables: SSM_PROXY_ANY=true.")
	rig.Same(t, r.SSH(login, "echo in").With("SSM_PROXY_ANY=true").OK(), "in\n")

	// A flag on the command line wins over its variable, and our other commands take the flag itself.
	rig.Lacks(t, r.Proxy("connect", "--any=false", login).Fails("--any").Stderr, "SSM_PROXY_")
	rig.Lacks(t, r.Proxy("shell", "web").Fails("--any").Stderr, "SSM_PROXY_")
}

func TestBadArgumentsAreRefusedBeforeAnyCall(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	for want, arguments := range map[string][]string{
		`"0" is not a port`:      {"connect", r.Login, "0"},
		`"65536" is not a port`:  {"connect", r.Login, "65536"},
		`"ssh" is not a port`:    {"connect", r.Login, "ssh"},
		`"me@" is not a target`:  {"connect", "me@"},
		"not an instance id":     {"connect", "me@i-123"},
		"too few arguments":      {"connect"},
		"unknown command":        {"conect"},
		"unknown flag":           {"connect", "--nope"},
		"one of ed25519|rsa":     {"connect", r.Login, "--key-type", "dsa"},
		"from 1024 to 16384":     {"connect", r.Login, "--frame-size", "512"},
		"not one line":           {"connect", r.Instance.ID(), "--reason", "a\nb"},
		"messages endpoint":      {"connect", r.Instance.ID(), "--messages-endpoint", "ftp://x"},
		"Give --public-key":      {"connect", r.Login, "--public-key", r.SSHConfig},
		"size limit of 64 KiB":   {"connect", r.Login, "--public-key", "/dev/zero"},
		"--wait is negative":     {"connect", r.Login, "--wait=-1s"},
		"unexpected argument \"": {"connect", r.Login, "22", "x"},
	} {
		r.Proxy(arguments...).Fails(want)
	}
	r.Proxy("connect", r.Login).With("SSM_PROXY_WAIT=soon").Fails("SSM_PROXY_WAIT")
	if calls := r.Calls(); len(calls) > 0 {
		t.Errorf("calls were made: %+v", calls)
	}
}

func TestASessionClosedByAWSGivesItsReason(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	proxy, _ := connected(r)
	r.Sessions()[0].Close("Your session timed out\r\n\x1b[2Jdue to inactivity")
	rig.Lacks(t, proxy.Fails("Your session timed out", "due to inactivity").Stderr, "\x1b")
}

func TestSecretsReachNeitherStderrNorTheLog(t *testing.T) {
	r := parallel(t, sandbox.Options{})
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
