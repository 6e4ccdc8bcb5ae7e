package gateway

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestAnUnknownKeyIsRefusedWithoutCallingAWS(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		stranger := newSigner()
		if _, err := f.tryConnect(webRoute, stranger); err == nil {
			t.Fatal("a stranger got in")
		}
		denied := f.last(audit.Denial)
		equal(t, "key", denied.Key, fingerprint(stranger))
		equal(t, "route", denied.Route, webRoute)
		equal(t, "user", denied.User, "")
		equal(t, "lookups", f.aws.calls().lookups, 0)
	})
}

func TestOtherKeysDoNotHideWhyACertificateFailed(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		certificate := f.certify("ann")
		time.Sleep(2 * time.Hour)
		if _, err := f.tryConnect(webRoute, newSigner(), certificate, newSigner()); err == nil {
			t.Fatal("an expired certificate got in")
		}
		contains(t, f.last(audit.Denial).Reason, "expired")
	})
}

func TestDeniedLoginsStartNothingAndRevealNothing(t *testing.T) {
	for _, test := range []struct {
		osUser, name     string
		detail, instance string
		lookups          int
	}{
		{osUser: "root", name: "web-1", detail: "no rule grants that OS user or port"},
		{osUser: "ec2-user", name: "db-1", detail: "no rule covers the instance", instance: dbID, lookups: 1},
		{osUser: "ec2-user", name: "web-9", detail: target.ErrNotFound.Error(), lookups: 1},
	} {
		run(t, baseRules, func(t *testing.T, f *fixture) {
			client := f.connect(test.osUser+"+"+test.name, f.ann)
			refusal := fmt.Sprintf("ann may not log in as %q to %q, or it is not exactly one instance",
				test.osUser, test.name)
			told := "ssm-gatewayd: denied: " + refusal + ".\nann may:\n" +
				"  - log in as ec2-user to instances tagged Name=web-*: ssh ec2-user+INSTANCE@GATEWAY\n"
			equal(t, "result", execute(client, "echo hello", ""), result{stderr: told, status: 255})

			denied := f.last(audit.Denial)
			equal(t, "reason", denied.Reason, refusal+": "+test.detail)
			equal(t, "instance", denied.Instance, test.instance)
			calls := f.aws.calls()
			equal(t, "lookups", calls.lookups, test.lookups)
			equal(t, "pushes and sessions", len(calls.pushes)+len(calls.streams), 0)

			time.Sleep(failedLoginGrace)
			equal(t, "connected", isConnected(client), false)
		})
	}
}

func TestDeniedTunnelsStartNothing(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect("bob", f.bob)
		for _, address := range []string{"web-1:80", "db-1:22", "web-9:22", "web-twin:22"} {
			_, err := client.Dial("tcp", address)
			wantRejection(t, err, ssh.Prohibited, "bob may not tunnel")
		}
		_, err := client.Dial("tcp", "web-1:0")
		wantRejection(t, err, ssh.Prohibited, access.NoDestination)
		_, err = f.connect("bob", f.certify("bob")).Dial("tcp", "web-1:7")
		wantRejection(t, err, ssh.Prohibited, "bob may not tunnel")

		calls := f.aws.calls()
		equal(t, "pushes and sessions", len(calls.pushes)+len(calls.streams), 0)
		equal(t, "denials", len(f.events(audit.Denial)), 6)
	})
}

func TestACommandWithNoRouteOrABadOneFails(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		for route, message := range map[string]string{"ann": "nothing was run", "ec2-user+": "USER+INSTANCE"} {
			ran := execute(f.connect(route, f.ann), "echo hello", "")
			equal(t, "status", ran.status, 255)
			contains(t, ran.stderr, message)
			contains(t, ran.stderr, "ann may:")
		}
		equal(t, "type", f.last(audit.Channel).Type, "help")
		equal(t, "lookups", f.aws.calls().lookups, 0)
	})
}

func TestAWSsWordsReachAClientOnlyWhenHarmless(t *testing.T) {
	const words = "words from AWS"
	accessDenied := &smithy.OperationError{
		ServiceID:     "SSM",
		OperationName: "StartSession",
		Err:           &smithy.GenericAPIError{Code: "AccessDeniedException", Message: words},
	}
	for name, test := range map[string]struct {
		lookupErr, dialErr error
		shown              bool
	}{
		"before a rule has allowed the instance": {lookupErr: errors.New(words)},
		"about the gateway's role":               {dialErr: accessDenied},
		"about an allowed instance":              {dialErr: errors.New(words), shown: true},
	} {
		run(t, baseRules, func(t *testing.T, f *fixture) {
			f.aws.lookupErr = test.lookupErr
			f.aws.dialErr = test.dialErr
			ran := execute(f.connect(webRoute, f.ann), "echo hello", "")
			equal(t, name, strings.Contains(ran.stderr, words), test.shown)
			failure := f.last(audit.Failure)
			contains(t, failure.Reason, words)
			contains(t, ran.stderr, failure.Connection)
		})
	}
}

func TestForwardingNeedsAGrant(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		_, err := client.Dial("tcp", "localhost:80")
		wantRejection(t, err, ssh.Prohibited, "forwarding to port 80 is not granted")
		if _, err := client.Listen("tcp", "127.0.0.1:8080"); err == nil {
			t.Error("remote forwarding was allowed")
		}
		equal(t, "lookups", f.aws.calls().lookups, 0)

		for _, kind := range []string{"auth-agent-req@openssh.com", "x11-req"} {
			granted, err := f.session(client).SendRequest(kind, true, nil)
			must(t, err)
			equal(t, kind, granted, false)
		}
		equal(t, "denials", len(f.events(audit.Denial)), 4)
	})
}

func TestForwardingToSSHNeedsATunnelRuleToo(t *testing.T) {
	rules := withLogin("local_forwarding: true")
	run(t, rules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		wantEcho(t, f.tunnel(client, "localhost:80"))
		_, err := client.Dial("tcp", "localhost:22")
		wantRejection(t, err, ssh.Prohibited, "forwarding to port 22 is not granted")

		f.reload(strings.Replace(rules, "[bob]", "[ann]", 1))
		wantEcho(t, f.tunnel(client, "localhost:22"))
	})
}

func TestAnInstanceOpensOnlyTheChannelsThatTheClientAskedFor(t *testing.T) {
	const agent = "auth-agent@openssh.com"
	run(t, withLogin("agent_forwarding: true, x11_forwarding: true"), func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		for _, kind := range []string{agent, "x11"} {
			openings := client.HandleChannelOpen(kind)
			go func() {
				for opening := range openings {
					if channel, messages, err := opening.Accept(); err == nil {
						echo(channel, messages)
					}
				}
			}()
		}
		equal(t, "status before asking", execute(client, "open "+agent, "").status, 1)

		_, err := f.session(client).SendRequest("auth-agent-req@openssh.com", true, nil)
		must(t, err)
		equal(t, "after asking", execute(client, "open "+agent, ""), result{stdout: "through " + agent})
		equal(t, "status for another kind", execute(client, "open x11", "").status, 1)
	})
}

func TestATerminalNeedsTheCertificatesPermission(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		permitted := f.connect(webRoute, f.certify("ann", "permit-pty"))
		must(t, f.session(permitted).RequestPty("xterm", 24, 80, nil))

		limited := f.connect(webRoute, f.certify("ann"))
		if f.session(limited).RequestPty("xterm", 24, 80, nil) == nil {
			t.Error("a terminal was allowed")
		}
		denied := f.last(audit.Denial)
		equal(t, "certificate", denied.CertificateID, "laptop")
		equal(t, "serial", denied.Serial, 42)
	})
}
