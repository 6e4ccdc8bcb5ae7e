package forwarding

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

func TestACommandSeesOnlyItsOwnPorts(t *testing.T) {
	t.Setenv("SSM_PROXY_PORT_3", "1")
	variables, _ := environment([]Exports{{Port: 7}, {Port: 8}, {Name: "a-b", Port: 9}})
	got := slices.DeleteFunc(variables, func(entry string) bool { return !portVariable.MatchString(entry) })
	const want = "SSM_PROXY_PORT=7 SSM_PROXY_PORT_1=7 SSM_PROXY_PORT_2=8 SSM_PROXY_PORT_A_B=9"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestTwoForwardsMayNotSetOneVariable(t *testing.T) {
	database := map[string]string{"PGHOST": "db"}
	_, err := environment([]Exports{{Name: "orders", Variables: database}, {Name: "users", Variables: database}})
	if !strings.Contains(fmt.Sprint(err), "orders and users would both set PGHOST") {
		t.Errorf("got %v", err)
	}
}

func TestACommandThatCannotRunHasAShellsStatus(t *testing.T) {
	dir := t.TempDir()
	for program, want := range map[string]int{filepath.Join(dir, "missing"): statusNotFound, dir: statusCannotRun} {
		var stderr strings.Builder
		err := RunCommand(t.Context(), report.Output{Stderr: &stderr}, &Group{}, []string{program})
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
