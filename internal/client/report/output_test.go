package report

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
)

func TestAFailureIsTwoLinesInTheLogTooAndIsPrintedOnce(t *testing.T) {
	var stderr strings.Builder
	out := Output{Stderr: &stderr, Log: statedir.Dir(t.TempDir())}
	err := out.Error(out.Error(fmt.Errorf("cannot go: %w", &hint.Error{Problem: "it\nbroke", Hint: "Mend it."})))
	if got := stderr.String(); got != "ssm-proxy: cannot go: it broke\nssm-proxy: Mend it.\n" || StatusOf(err) != 1 {
		t.Errorf("printed %q, with status %d", got, StatusOf(err))
	}
	if logged := out.Log.LastLogLines(9); len(logged) != 2 || !strings.HasSuffix(logged[1], "Mend it.") {
		t.Errorf("logged %q", logged)
	}
	for status, want := range map[int]int{3: 3, 256: 1} {
		if got := StatusOf(out.Error(Exit(status))); got != want {
			t.Errorf("%d became %d", status, got)
		}
	}
}

func TestHintsNameTheVariablesOfTheirFlags(t *testing.T) {
	const lead = " Plain ssh takes such flags as variables: "
	hinted := func(cause error) error { return &hint.Error{Hint: "Look.", Err: cause} }
	for err, ending := range map[error]string{
		hinted(endpoint.ErrNotRunning):                             "booting." + lead + "START, WAIT.",
		hinted(login.ErrNeedsOtherDelivery):                        "your own." + lead + "KEY-DELIVERY.",
		ExtendHint("", hinted(target.ErrAmbiguous), " Or."):        "pass --any. Or." + lead + "ANY.",
		errors.New("unheard of"):                                   "Run again with -v for details." + lead + "VERBOSE.",
		target.ErrNoRegion:                                         HintRegion,
		&hint.Error{Hint: "Run `ssm-proxy login --profile work`."}: "work`.",
	} {
		var stderr strings.Builder
		_ = Output{Stderr: &stderr, VariableFor: strings.ToUpper}.Error(err)
		if !strings.HasSuffix(stderr.String(), ending+"\n") {
			t.Errorf("got %q, want it to end in %q", stderr.String(), ending)
		}
	}
}

func TestAJobIsShownEachKindOfFailureOnceInThirtySeconds(t *testing.T) {
	state := statedir.Dir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		expect := func(job int, host string, cause error, want bool) {
			t.Helper()
			if got := isRepeat(state, job, kindOf(Explain(fmt.Errorf("%s: %w", host, cause)))); got != want {
				t.Errorf("job %d, %s, %v: repeat is %v", job, host, cause, got)
			}
		}
		expect(1, "web", target.ErrNoRegion, false)
		expect(1, "db", target.ErrNoRegion, true)
		expect(2, "db", target.ErrNoRegion, false)
		expect(1, "web", io.ErrUnexpectedEOF, false)
		expect(1, "db", io.ErrUnexpectedEOF, true)
		expect(1, "db", io.ErrShortWrite, false)
		time.Sleep(30 * time.Second)
		expect(1, "db", target.ErrNoRegion, false)
	})
}
