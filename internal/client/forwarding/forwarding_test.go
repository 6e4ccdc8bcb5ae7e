package forwarding

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

func TestACommandSeesOnlyItsOwnPorts(t *testing.T) {
	t.Setenv("SSM_PROXY_PORT_3", "1")
	var all []forward.Listeners
	for range 2 {
		listeners, err := forward.Listen("127.0.0.1", 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(listeners.Close)
		all = append(all, listeners)
	}
	got := slices.DeleteFunc(environment(all), func(entry string) bool { return !portVariable.MatchString(entry) })
	want := fmt.Sprintf("SSM_PROXY_PORT=%d SSM_PROXY_PORT_1=%[1]d SSM_PROXY_PORT_2=%d", all[0].Port(), all[1].Port())
	if strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestACommandThatCannotRunHasAShellsStatus(t *testing.T) {
	dir := t.TempDir()
	for program, want := range map[string]int{filepath.Join(dir, "missing"): statusNotFound, dir: statusCannotRun} {
		var stderr strings.Builder
		err := RunCommand(t.Context(), &cli.Env{Out: report.Output{Stderr: &stderr}}, Request{}, []string{program})
		if report.StatusOf(err) != want || !strings.Contains(stderr.String(), "with no shell") {
			t.Errorf("%s: %v, after %q", program, err, stderr.String())
		}
	}
}

func TestARefusalIsBlamedOnTheHostOnlyIfThereIsOne(t *testing.T) {
	for host, want := range map[string]string{"db.internal": "security groups", "": "listens on localhost"} {
		got := report.Explain(explainForward(forward.Spec{Host: host}, datachannel.ErrRefused))
		if !strings.Contains(got.Hint, want) || !errors.Is(got, datachannel.ErrRefused) {
			t.Errorf("%q: got %+v", host, got)
		}
	}
}
