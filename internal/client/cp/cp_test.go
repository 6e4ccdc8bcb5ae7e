package cp

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
)

func TestSummary(t *testing.T) {
	for want, got := range map[string]string{
		"Copied 1 file, 999 B, in 1.2s; 0 failed.": summary(transfer.Result{Files: 1, Bytes: 999, Took: 1234e6}, false),
		"Would copy 2 files, 1.5 MB; 3 unchanged; 0 failed.": summary(
			transfer.Result{Files: 2, Bytes: 15e5, Unchanged: 3}, true),
		"Copied 0 files, 2000.0 TB, in 0s; 1 failed; stopped early.": summary(
			transfer.Result{Bytes: 2e15, Failures: []error{io.EOF}, Err: io.EOF}, false),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyTheLastFailureHasAHint(t *testing.T) {
	var stderr strings.Builder
	failed := printFailures(report.Output{Stderr: &stderr}, transfer.Result{
		Notices:  []string{"100% odd"},
		Failures: []error{&hint.Error{Problem: "first", Hint: "Unseen."}},
		Err:      &hint.Error{Problem: "last", Hint: "Seen."},
	}, func(err error) error { return fmt.Errorf("copy: %w", err) })
	const want = "ssm-proxy: warning: 100% odd.\nssm-proxy: first\nssm-proxy: copy: last\nssm-proxy: Seen.\n"
	if !failed || stderr.String() != want {
		t.Errorf("got %v and %q", failed, stderr.String())
	}
}

func TestTheNumberOfSessions(t *testing.T) {
	for _, test := range []struct {
		way         transport.Kind
		id          string
		given, want int
	}{
		{transport.SSM, "i-01234567", 0, DefaultSessions},
		{transport.SSM, "mi-0123456789abcdef0", 0, 1},
		{transport.SSM, "mi-0123456789abcdef0", 3, 3},
		{transport.Endpoint, "i-01234567", 0, defaultTunnels},
		{transport.Endpoint, "i-01234567", 64, endpoint.MaxTunnels},
	} {
		env := cli.New(report.Output{}, settings.Options{Transport: test.way})
		to := login.Request{To: target.ByID(test.id, target.Scope{})}
		job := newCopy(each.Way{Env: env, Login: to}, transfer.Request{Sessions: test.given}, DefaultSessions)
		if got := job.Sessions; got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}
