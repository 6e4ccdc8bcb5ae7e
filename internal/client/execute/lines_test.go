package execute

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func consoleOn(t *testing.T, stdout io.Writer) *console {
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
		l := labeller{out: consoleOn(t, &got).stdout, label: "h"}
		for rest := sent; rest != ""; {
			n := min(1+random.IntN(largest), len(rest))
			_, _ = l.Write([]byte(rest[:n]))
			rest = rest[n:]
			if len(l.line) > maxLineSize {
				t.Fatalf("%d bytes are held back", len(l.line))
			}
		}
		if err := l.flush(); err != nil || got.String() != want {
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

func TestOnlyAStoppedRunGivesUpOnItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer func() { _ = reader.Close() }()
		c := consoleOn(t, writer)
		written := make(chan error, 1)
		go func() { written <- c.stdout.write([]byte("text")) }()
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
