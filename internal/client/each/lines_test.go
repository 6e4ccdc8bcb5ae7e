package each

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func consoleOn(t *testing.T, stdout io.Writer) *Console {
	ctx, abort := context.WithCancelCause(t.Context())
	t.Cleanup(func() { abort(nil) })
	return newConsole(ctx, abort, stdout, io.Discard)
}

func TestLabelledLinesHoldEveryByteHoweverTheyArrive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lines := []string{"", "plain", "\x00\xff\r", strings.Repeat("a", maxLineSize), strings.Repeat("b", 2*maxLineSize+1)}
	sent := strings.Join(lines, "\n") + "\nno end"
	want := "h: \nh: plain\nh: \x00\xff\r\nh: " + lines[3] + "\n" +
		"h: " + lines[4][:maxLineSize] + "\nh+ " + lines[4][:maxLineSize] + "\nh+ b\nh: no end\n"
	for _, largest := range []int{1000, 32 << 10, len(sent)} {
		var got bytes.Buffer
		l := Labeller{out: consoleOn(t, &got).Stdout, label: "h"}
		for rest := sent; rest != ""; {
			n := min(1+random.IntN(largest), len(rest))
			_, _ = l.Write([]byte(rest[:n]))
			rest = rest[n:]
			if len(l.line) > maxLineSize {
				t.Fatalf("%d bytes are held back", len(l.line))
			}
		}
		if err := l.Flush(); err != nil || got.String() != want {
			t.Errorf("in writes of up to %d: %v, and %d bytes for %d", largest, err, got.Len(), len(want))
		}
	}
}

func TestATerminalIsSparedControlCharacters(t *testing.T) {
	got := string(appendVisible(nil, []byte("é\ta\rdb: ok\x1b[2J\u009b\xff\r")))
	if want := "é\ta" + `\x0ddb: ok\x1b[2J\xc2\x9b\xff`; got != want {
		t.Errorf("got %q", got)
	}
}

func TestALabelStandsForOneMachine(t *testing.T) {
	want := map[string]string{
		"db": "db", "": "i-1", "web": "web(i-1)", "WEB": "WEB(i-1)", "größe": "größe", "ssm-proxy": "ssm-proxy(i-1)",
		"a\nb: c\x1b": "a_b__c_(i-1)", "web(i-2)": "web_i-2_(i-1)", "i-0123abcd": "i-0123abcd(i-1)",
	}
	var all []target.Target
	for name := range want {
		all = append(all, target.Target{ID: "i-1", Name: name})
	}
	for _, each := range all {
		if got := newLabels(all).of(each); got != want[each.Name] {
			t.Errorf("%q is labelled %q", each.Name, got)
		}
	}
}

func TestNoTwoMachinesShareAFileName(t *testing.T) {
	pieces := []string{
		"", "web", "WEB", ".", "..", "/", `\`, "-", "nul", " ", "é", "e\u0301", "(", ")", "I-00000001", "i-00000002",
		strings.Repeat("x", 200),
	}
	random := rand.New(rand.NewPCG(3, 4))
	piece := func() string { return pieces[random.IntN(len(pieces))] }
	safe := regexp.MustCompile(`^\w[\w.()-]{0,150}$`)
	for range 500 {
		var all []target.Target
		for n := range 8 {
			facts := target.Facts{Region: []string{"us-east-1", "eu-west-1"}[n%2]}
			all = append(all, target.Target{ID: fmt.Sprintf("i-%08d", n/2), Name: piece() + piece(), Facts: facts})
		}
		all = all[:1+random.IntN(len(all))]
		seen := map[string]bool{"nul": true}
		for _, machine := range all {
			name := newLabels(all).inFile(machine, false)
			if seen[strings.ToLower(name)] || !safe.MatchString(name) || strings.HasSuffix(name, ".") {
				t.Fatalf("%q gets the file name %q", machine.Name, name)
			}
			seen[strings.ToLower(name)] = true
		}
	}
}

func TestAWaitForTheQuotaIsNotPartOfATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		only := &job{route: route{candidates: []target.Target{{ID: "i-1"}}}}
		run := &Run{Plan: &Plan{Request: Request{Timeout: time.Minute}, jobs: []*job{only}}}
		began := time.Now()
		task, ctx := run.newTask(t.Context(), only)
		time.Sleep(20 * time.Second)
		task.pause(true)
		time.Sleep(time.Hour)
		if got := run.status(); got != "0 done, 0 running, 1 waiting, 0 failed" {
			t.Error(got)
		}
		task.pause(false)
		<-ctx.Done()
		if took := time.Since(began); took != time.Hour+time.Minute {
			t.Errorf("after %v: %v", took, WhyStopped(ctx))
		}
	})
}

func TestOnlyAStoppedRunGivesUpOnItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer func() { _ = reader.Close() }()
		c := consoleOn(t, writer)
		written := make(chan error, 1)
		go func() { written <- c.Stdout.write([]byte("text")) }()
		time.Sleep(time.Hour)
		if len(written) > 0 {
			t.Fatal("a slow reader was given up on")
		}
		c.abort(nil)
		if <-written == nil || c.failure() == nil {
			t.Error("the loss went unnoticed")
		}
	})
}
