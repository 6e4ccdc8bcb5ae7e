package awsconfig

import (
	"crypto/sha1"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// world is a sandbox with the users ann and bob, and a home folder full of helpers.
type world struct {
	*sandbox.Sandbox
	t     *testing.T
	marks []string // pairs of a placeholder and its text
}

const startURL = "https://sso.sandbox.test/start"

func newWorld(t *testing.T) *world {
	w := &world{Sandbox: sandbox.NewWithoutSSHD(t, sandbox.Options{Intercept: true}), t: t}
	users := map[string]aws.Credentials{
		"ann":  w.AddUser("111111111111", "ann"),
		"bob":  w.AddUser("222222222222", "bob"),
		"temp": w.IssueCredentials(time.Hour),
	}
	expiry := time.Now().Add(time.Hour).UTC()
	for name, c := range users {
		w.marks = append(w.marks,
			"{"+name+"}", "aws_access_key_id = "+c.AccessKeyID+"\naws_secret_access_key = "+c.SecretAccessKey,
			"{"+name+".id}", c.AccessKeyID, "{"+name+".secret}", c.SecretAccessKey, "{"+name+".token}", c.SessionToken)
		w.write(name+".json", fmt.Sprintf(`{"Version":1,"AccessKeyId":%q,"SecretAccessKey":%q,"Expiration":%q}`,
			c.AccessKeyID, c.SecretAccessKey, expiry.Format(time.RFC3339)))
	}
	container := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		c := users["temp"]
		if in.Header.Get("Authorization") == "open sesame" {
			_, _ = fmt.Fprintf(out, `{"AccessKeyId":%q,"SecretAccessKey":%q,"Token":%q,"Expiration":%q}`,
				c.AccessKeyID, c.SecretAccessKey, c.SessionToken, expiry.Format(time.RFC3339))
		}
	}))
	t.Cleanup(container.Close)
	w.marks = append(w.marks, "{home}", w.Home(), "{container}", container.URL,
		"{sandbox}", w.URL(), "{ca}", w.CAFile(),
		"{portal}", "sso_start_url = "+startURL+"\nsso_region = us-east-1",
		"{sso}", "sso_account_id = "+sandbox.Account+"\nsso_role_name = Dev")

	for _, key := range []string{"Acme Corp", "corp", startURL} {
		w.write(fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte(key))),
			fmt.Sprintf(`{"accessToken":%q,"expiresAt":%q}`, sandbox.SSOToken, expiry.Format(time.RFC3339)))
	}
	w.write("my token", sandbox.WebIdentityToken("system:serviceaccount:ci:build")+"\n")
	// pick is ann only for arguments that, joined by |, equal $WANT.
	const pick = `IFS='|'; if [ "$*" = "$WANT" ]; then cat ~/ann.json; else cat ~/bob.json; fi`
	for name, body := range map[string]string{
		"pick":            pick,
		"Tools (x86)/get": pick,
		"slow":            `echo >>~/runs; sleep "$1"; cat ~/ann.json`,
		"talkative":       `echo 'Touch your key.' >&2; echo; sed 's/,/,\r\n  /g; s/{/{"Note":null,/' ~/ann.json; echo`,
		"chatty":          `echo Welcome; cat ~/ann.json`,
		"edited":          `sed "$1" ~/ann.json`,
		"by-variable":     `cat ~/"$ACCOUNT".json`,
		"by-file":         `cat ~/"$(cat ~/current)".json`,
	} {
		w.write(name, "#!/bin/sh\n"+body+"\n")
	}
	return w
}

func (w *world) expand(text string) string { return strings.NewReplacer(w.marks...).Replace(text) }

func (w *world) write(name, content string) string {
	path := filepath.Join(w.Home(), name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(w.t, os.WriteFile(path, []byte(w.expand(content)), 0o700))
	return path
}

// environment has no credentials but those in settings.
func (w *world) environment(settings ...string) map[string]string {
	all := map[string]string{"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "BOTO_CONFIG": w.Home() + "/.boto"}
	for _, setting := range w.Env() {
		name, value, _ := strings.Cut(setting, "=")
		all[name] = value
	}
	delete(all, "AWS_ACCESS_KEY_ID")
	delete(all, "AWS_SECRET_ACCESS_KEY")
	for _, setting := range settings {
		name, value, isSet := strings.Cut(w.expand(setting), "=")
		all[name] = value
		if !isSet {
			delete(all, name)
		}
	}
	for name, value := range all {
		if strings.HasSuffix(strings.ToLower(name), "s_proxy") || strings.EqualFold(name, "http_proxy") {
			must(w.t, allowOnlyLoopback(strings.TrimPrefix(value, "http://")))
		}
	}
	return all
}

func enter(t *testing.T, environment map[string]string) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); sandbox.Interferes(name) {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}
	for name, value := range environment {
		t.Setenv(name, value)
	}
}

// use makes config the AWS config file of this process.
func (w *world) use(config string, settings ...string) {
	w.write(".aws/config", config)
	enter(w.t, w.environment(settings...))
}

func (w *world) load(options Options) aws.Config {
	w.t.Helper()
	options.State = statedir.Dir(w.Home() + "/state")
	config, err := Load(w.t.Context(), options)
	must(w.t, err)
	return guarded(config)
}

func whoAmI(t *testing.T, config aws.Config) (string, error) {
	caller, err := sts.NewFromConfig(config).GetCallerIdentity(t.Context(), nil)
	if err != nil {
		return "", err
	}
	return aws.ToString(caller.Arn), nil
}

func isCalled(t *testing.T, config aws.Config, want string) {
	t.Helper()
	if arn, err := whoAmI(t, config); err != nil || !strings.HasSuffix(arn, "/"+want) {
		t.Errorf("got %q and %v, want %s", arn, err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
