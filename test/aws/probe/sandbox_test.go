package probe

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/goleak"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

func TestMain(m *testing.M) {
	process.Supervise()
	goleak.VerifyTestMain(m)
}

// quickTiming has patience to spare, which a sandbox that answers never uses up.
var quickTiming = timing{patience: time.Minute, step: 50 * time.Millisecond, away: 500 * time.Millisecond}

// proberFor takes its credentials from source, if there is one.
func proberFor(s *sandbox.Sandbox, source func() aws.Credentials) *prober {
	config := s.AWSConfig()
	if source != nil {
		config.Credentials = aws.NewCredentialsCache(provider(source))
	}
	return newProber(Instance(config, sandbox.DefaultUser, s.Instances()[0].ID()), quickTiming)
}

func provider(source func() aws.Credentials) aws.CredentialsProviderFunc {
	return func(context.Context) (aws.Credentials, error) { return source(), nil }
}

func checkNothingPrivate(t *testing.T, s *sandbox.Sandbox, table string) {
	t.Helper()
	rig.Lacks(t, table, sandbox.Account, sandbox.SecretAccessKey, s.Instances()[0].ID(), sandbox.DefaultUser,
		"arn:", "127.0.0.1", "eice-", "vpc-", "subnet-", s.Instances()[0].Spec().PrivateIP)
	for _, session := range s.Sessions() {
		rig.Lacks(t, table, session.ID(), session.Token()[:16])
	}
	for _, call := range s.Calls() {
		if call.AccessKey != "" {
			rig.Lacks(t, table, call.AccessKey)
		}
	}
}

func TestAWholeRun(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{TLS: true})
	p := proberFor(s, func() aws.Credentials { return s.IssueCredentials(time.Hour) })
	p.Stranger = provider(func() aws.Credentials { return s.AddUser("210987654321", "stranger") })
	s.AddEndpoint(sandbox.EndpointSpec{})
	report := p.run(t.Context())
	t.Log("\n", report)
	mayStayOpen := []string{"The hourly close", "A restarted agent", "Pauses"}
	for _, row := range report {
		if row.Finding.Outcome == NotSettled && !slices.Contains(mayStayOpen, row.Point) {
			t.Errorf("%s: %s", row.Point, row.Finding.Detail)
		}
	}
	rig.Contains(t, report.String(), "header length 112", "| An unsigned upgrade | refused |",
		"| Another identity's signature | refused |", "| A resume after renewal | accepted |",
		"| A terminated session | session ended |", "| A resume after termination | refused |",
		"| An endpoint's first ping | answered |", "| A restarted agent | not settled |")
	rig.Lacks(t, report.String(), fails)
	checkNothingPrivate(t, s, report.String())
	rig.Same(t, len(s.Sessions()), 13)
	rig.Same(t, len(s.OpenSessions()), 0)
	rig.Same(t, strings.Join(s.Violations(), "\n"), "open message: the token is unknown or already used")
}

func TestFailuresSettleNothingAndQuoteNothing(t *testing.T) {
	t.Parallel()
	s := sandbox.NewWithoutSSHD(t, sandbox.Options{})
	check := func(want string) {
		report := proberFor(s, nil).run(t.Context())
		for _, row := range report {
			rig.Same(t, row.Finding.Outcome, NotSettled)
		}
		rig.Contains(t, report.String(), want)
		checkNothingPrivate(t, s, report.String())
	}
	s.Deny("ssmmessages:OpenDataChannel")
	check("HTTP 403")
	rig.Same(t, len(s.OpenSessions()), 0)
	s.Deny("ssm:StartSession")
	check("AccessDeniedException")
	s.Inject(sandbox.StartSession, sandbox.Fault{Code: sandbox.Account, Message: sandbox.UserARN})
	check("AWS answered with an error")
}

func TestSignaturesAndRenewal(t *testing.T) {
	t.Parallel()
	s := sandbox.NewWithoutSSHD(t, sandbox.Options{AllowUnsigned: true})
	s.Instances()[0].Serve(22, greet)
	check := func(got Finding, want Outcome, detail string) {
		t.Helper()
		rig.Same(t, got.Outcome, want)
		rig.Contains(t, got.Detail, detail)
		checkNothingPrivate(t, s, got.Detail)
	}
	ctx := t.Context()

	p := proberFor(s, nil)
	check(p.inSession(ctx, p.unsigned), Accepted, "answered")
	check(p.stranger(ctx), NotSettled, "OTHER_PROFILE")
	p.Stranger = provider(func() aws.Credentials { return s.AddUser(sandbox.Account, "colleague") })
	check(p.stranger(ctx), Accepted, "answered")
	check(p.renewal(ctx), NotSettled, "Long-lived")

	next := s.IssueCredentials(time.Hour)
	check(proberFor(s, func() aws.Credentials { return next }).renewal(ctx), NotSettled, "same keys")

	becomesSomeoneElse := func() aws.Credentials {
		current := next
		next = s.AddUser(sandbox.Account, "someone-else")
		return current
	}
	check(proberFor(s, becomesSomeoneElse).renewal(ctx), Refused, "AccessDeniedException")
}

func TestACommandGivesItsOutputOrItsFailure(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{})
	p := proberFor(s, nil)
	output, err := p.command(t.Context(), "echo hello")
	rig.Same(t, err, nil)
	rig.Same(t, output, "hello\n")
	_, err = p.command(t.Context(), "false")
	rig.Same[error](t, err, errExitStatus)
	rig.Same(t, len(s.OpenSessions()), 0)
}

func greet(conn net.Conn) {
	_, _ = io.WriteString(conn, "hello")
	_, _ = io.Copy(io.Discard, conn)
}
