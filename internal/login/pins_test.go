package login

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const instanceID = "i-0123456789abcdef0"

// A reply with no status never comes.
type reply struct {
	status int
	body   string
}

func refusalOf(status int, code string) reply {
	return reply{status, "<Response><Errors><Error><Code>" + code + "</Code></Error></Errors></Response>"}
}

func consoleWith(keys ...ssh.PublicKey) reply {
	text := "-----BEGIN SSH HOST KEY KEYS-----\n"
	for _, key := range keys {
		text += string(ssh.MarshalAuthorizedKey(key))
	}
	output := base64.StdEncoding.EncodeToString([]byte(text + "-----END SSH HOST KEY KEYS-----\n"))
	return reply{200, fmt.Sprintf("<R><instanceId>%s</instanceId><output>%s</output></R>", instanceID, output)}
}

type fakeConsole struct{ latest, snapshot reply }

func (c fakeConsole) Do(request *http.Request) (*http.Response, error) {
	form, _ := io.ReadAll(request.Body)
	answer := c.snapshot
	if strings.Contains(string(form), "Latest=true") {
		answer = c.latest
	}
	if answer.status == 0 {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	return &http.Response{StatusCode: answer.status, Body: io.NopCloser(strings.NewReader(answer.body))}, nil
}

func (c fakeConsole) config(context.Context, target.Scope) (aws.Config, error) {
	return aws.Config{Region: "us-east-1", HTTPClient: c, RetryMaxAttempts: 1}, nil
}

func TestAFirstKeyIsCheckedOrPinnedOrRefused(t *testing.T) {
	key, other := signer(1).PublicKey(), signer(2).PublicKey()
	denied, down := refusalOf(403, "UnauthorizedOperation"), refusalOf(500, "InternalError")
	for name, test := range map[string]struct {
		console              fakeConsole
		writable, unwritable error
	}{
		"shown":              {fakeConsole{consoleWith(key), down}, nil, nil},
		"in the snapshot":    {fakeConsole{down, consoleWith(key)}, nil, nil},
		"contradicted":       {fakeConsole{consoleWith(other), down}, pinfile.ErrMismatch, pinfile.ErrMismatch},
		"not shown":          {fakeConsole{consoleWith(), consoleWith()}, nil, ErrNotPinned},
		"no latest output":   {fakeConsole{refusalOf(400, "UnsupportedOperation"), consoleWith()}, nil, ErrNotPinned},
		"denied":             {fakeConsole{denied, denied}, nil, ErrNotPinned},
		"the latest fails":   {fakeConsole{down, consoleWith()}, ErrConsoleFailed, ErrConsoleFailed},
		"the snapshot fails": {fakeConsole{consoleWith(), down}, ErrConsoleFailed, ErrConsoleFailed},
		"throttled":          {fakeConsole{refusalOf(400, "Throttling"), consoleWith()}, ErrConsoleFailed, ErrConsoleFailed},
		"an empty reply":     {fakeConsole{reply{status: 200}, consoleWith()}, ErrConsoleFailed, ErrConsoleFailed},
		"no reply":           {fakeConsole{}, ErrConsoleFailed, ErrConsoleFailed},
	} {
		file := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(file, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		for dir, want := range map[string]error{t.TempDir(): test.writable, file: test.unwritable, "": test.unwritable} {
			synctest.Test(t, func(t *testing.T) {
				pins := Pins{Dir: statedir.Dir(dir), Config: test.console.config}
				var config ssh.ClientConfig
				err := pins.Check(target.ByID(instanceID, target.Scope{}), target.SSHPort)(t.Context(), &config)
				if err == nil {
					err = config.HostKeyCallback("", nil, key)
				}
				if !errors.Is(err, want) {
					t.Errorf("%s, in %q: got %v, want %v", name, dir, err, want)
				}
			})
		}
	}
}

func TestAutoPushesNothingWhileTheTagCannotBeRead(t *testing.T) {
	outage := errors.New("an outage")
	pusher := AWSPusher{
		Way:      keys.Auto,
		Config:   fakeConsole{snapshot: reply{200, "{}"}}.config,
		Describe: func(_ context.Context, to target.Target) (target.Target, error) { return to, outage },
	}
	err := pusher.Push(t.Context(), target.ByID(instanceID, target.Scope{}), "ec2-user", signer(1).PublicKey())
	if !errors.Is(err, outage) {
		t.Errorf("got %v", err)
	}
}
