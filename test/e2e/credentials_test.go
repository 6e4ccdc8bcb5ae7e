package e2e

import (
	"crypto/sha1"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// useProfile moves the sandbox's keys to the profile "base", and selects "work".
func useProfile(r *rig.Rig, settings string) {
	r.Setenv("AWS_ACCESS_KEY_ID", "")
	r.Setenv("AWS_SECRET_ACCESS_KEY", "")
	r.Setenv("AWS_PROFILE", "work")
	rig.WriteFile(r.T, r.ConfigFile(), fmt.Sprintf(
		"[profile base]\naws_access_key_id = %s\naws_secret_access_key = %s\n[profile work]\n%s\n",
		sandbox.AccessKeyID, sandbox.SecretAccessKey, settings))
}

const mfaProfile = "source_profile = base\nrole_arn = " + sandbox.MFARoleARN + "\nmfa_serial = " + sandbox.MFASerial

func TestTenLoginsAskForOneMFACode(t *testing.T) {
	r := quick(t, sandbox.Options{})
	useProfile(r, mfaProfile)
	r.Proxy("connect", r.Login).Input(sandbox.MFACode+"\n").Fails("MFA code", "Run `ssm-proxy doctor --profile work`")

	var screen rig.Output
	logins := r.Command("sh", "-c",
		`for i in 0 1 2 3 4 5 6 7 8 9; do echo $i | ssh -F config -o ControlPath=none "$0" cat & done; wait`, r.Login)
	keyboard := logins.Input("").StartOnTerminal(&screen)
	screen.Await(t, "MFA code for "+sandbox.MFASerial)
	_, _ = io.WriteString(keyboard, sandbox.MFACode+"\n")
	if lines := strings.Fields(logins.OK()); len(lines) != 10 || strings.Count(screen.String(), "MFA code") != 1 {
		t.Errorf("logins printed %q; the terminal showed %q", lines, screen.String())
	}

	cached, _ := filepath.Glob(r.StateDir + "/credentials/*.json")
	if info, err := os.Stat(strings.Join(cached, "")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the cache is %v: %v", cached, err)
	}
	r.SSH(r.Login, "true").OK()

	useProfile(r, mfaProfile+"\nrole_session_name = other")
	r.Proxy("connect", r.Login).Fails("MFA code")
}

func TestAResumeRenewsItsCredentials(t *testing.T) {
	t.Parallel()
	t.Run("a role", func(t *testing.T) {
		r := quick(t, sandbox.Options{})
		useProfile(r, "source_profile = base\nrole_arn = "+sandbox.RoleARN)
		proxy, stdin := connected(r)
		r.ExpireCredentials()
		r.Sessions()[0].Reset()
		echoes(r, proxy, stdin, "again")
		if len(r.Calls(sandbox.AssumeRole)) != 2 {
			t.Errorf("calls: %+v", r.Calls(sandbox.AssumeRole))
		}
	})
	t.Run("a file that another tool rewrites", func(t *testing.T) {
		r := quick(t, sandbox.Options{})
		writeKeys := func() {
			c := r.IssueCredentials(time.Hour)
			useProfile(r, fmt.Sprintf("aws_access_key_id = %s\naws_secret_access_key = %s\naws_session_token = %s",
				c.AccessKeyID, c.SecretAccessKey, c.SessionToken))
		}
		writeKeys()
		proxy, stdin := connected(r)
		r.ExpireCredentials()
		writeKeys()
		r.Sessions()[0].Reset()
		echoes(r, proxy, stdin, "again")
	})
}

func TestSSO(t *testing.T) {
	r := quick(t, sandbox.Options{})
	useProfile(r, "sso_session = corp\nsso_account_id = "+sandbox.Account+"\nsso_role_name = Dev\n"+
		"[sso-session corp]\nsso_region = us-east-1\nsso_start_url = https://sso.sandbox.test/start")
	tokenFile := fmt.Sprintf("%s/.aws/sso/cache/%x.json", r.Home(), sha1.Sum([]byte("corp")))
	logIn := func(lasts time.Duration) {
		rig.WriteFile(t, tokenFile,
			fmt.Sprintf(`{"accessToken":%q,"expiresAt":%q}`, sandbox.SSOToken, time.Now().Add(lasts).UTC().Format(time.RFC3339)))
	}
	const fix = "Run `ssm-proxy login --profile work`"
	r.Proxy("connect", r.Login).Fails("SSO login", fix)
	logIn(-time.Hour)
	r.Proxy("connect", r.Login).Fails("SSO login", fix)
	logIn(time.Hour)
	proxy, stdin := connected(r)

	// The session waits for a login that has run out to be renewed.
	logIn(-time.Hour)
	r.ExpireCredentials()
	r.Sessions()[0].Reset()
	proxy.Err.Await(t, fix)
	logIn(time.Hour)
	echoes(r, proxy, stdin, "again")

	if err := os.Remove(tokenFile); err != nil {
		t.Fatal(err)
	}
	r.Proxy("connect", r.Login).Fails(fix)
}

func TestCredentialProcess(t *testing.T) {
	r := quick(t, sandbox.Options{})
	c := r.IssueCredentials(time.Hour)
	useProfile(r, "credential_process = "+r.Script("greedy", fmt.Sprintf(
		`cat >/dev/null; echo >>runs; `+
			`echo '{"Version":1,"AccessKeyId":%q,"SecretAccessKey":%q,"SessionToken":%q,"Expiration":%q}'`,
		c.AccessKeyID, c.SecretAccessKey, c.SessionToken, c.Expires.Format(time.RFC3339))))
	r.SSH(r.Login, "true").OK()
	rig.Same(t, rig.ReadFile(t, r.Path("runs")), "\n")

	useProfile(r, "credential_process = "+r.Script("broken", `echo '{"SecretAccessKey": "hunter2'`))
	rig.Lacks(t, r.Proxy("connect", r.Login).Fails("credential_process").Stderr, "hunter2")
}

func TestCachedCredentialsThatAWSRejectsAreReplaced(t *testing.T) {
	r := quick(t, sandbox.Options{})
	useProfile(r, "source_profile = base\nrole_arn = "+sandbox.RoleARN)
	r.SSH(r.Login, "true").OK()
	r.AwaitNoSessions(time.Minute)
	r.ExpireCredentials()
	r.SSH("ubuntu@"+r.Instance.ID(), "true").OK()
}
