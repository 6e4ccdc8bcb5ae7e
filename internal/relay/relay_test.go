package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

var (
	errBroken = errors.New("broken")
	fiveQuiet = ReplyLimit{Wait: 5 * time.Second, Sync: func() error { return nil }}
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func failing([]byte) (int, error) { return 0, errBroken }

// silent is a reader that blocks until the test ends.
func silent(t *testing.T) io.Reader {
	reader, writer := io.Pipe()
	t.Cleanup(func() { _ = writer.Close() })
	return reader
}

// paced is a reply of one dot after each pause, which then ends with err.
func paced(t *testing.T, err error, pauses ...time.Duration) io.Reader {
	reader, writer := io.Pipe()
	t.Cleanup(func() { _ = reader.Close() })
	go func() {
		for _, pause := range pauses {
			_ = pace.Sleep(t.Context(), pause)
			_, _ = io.WriteString(writer, ".")
		}
		_ = writer.CloseWithError(err)
	}()
	return reader
}

func end(from io.Reader, to io.Writer) End { return End{From: Source(from), To: to} }

func request() io.Reader { return strings.NewReader("request") }

func TestBothDirectionsArriveWhole(t *testing.T) {
	up := strings.Repeat("request ", 50_000)
	down := strings.Repeat("reply ", 70_000)
	var sent, got bytes.Buffer
	r := Start(end(strings.NewReader(up), &got), end(iotest.DataErrReader(strings.NewReader(down)), &sent))
	err := r.Wait(t.Context(), ReplyLimit{})
	<-r.InputDone()
	if err != nil || sent.String() != up || got.String() != down {
		t.Errorf("sent %d bytes, got %d, then %v", sent.Len(), got.Len(), err)
	}
}

func TestHowLongAReplyMayPause(t *testing.T) {
	const second = time.Second
	slowSync := func(calls ...time.Duration) ReplyLimit {
		return ReplyLimit{Wait: 5 * second, Sync: func() error {
			if len(calls) > 0 {
				time.Sleep(calls[0])
				calls = calls[1:]
			}
			return nil
		}}
	}
	for name, c := range map[string]struct {
		limit  ReplyLimit
		pauses []time.Duration
		whole  bool
	}{
		"short pauses add up":      {fiveQuiet, []time.Duration{4 * second, 4 * second, 4 * second}, true},
		"a long pause":             {fiveQuiet, []time.Duration{second, 7 * second}, false},
		"no limit":                 {ReplyLimit{}, []time.Duration{time.Hour}, true},
		"the upload takes a while": {slowSync(60 * second), []time.Duration{64 * second}, true},
		"an outage":                {slowSync(0, 60*second), []time.Duration{65 * second, second}, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := Start(end(request(), io.Discard), end(paced(t, nil, c.pauses...), io.Discard))
				err := r.Wait(t.Context(), c.limit)
				_, cut := errors.AsType[*SilenceError](err)
				if c.whole && err != nil || !c.whole && !cut {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestSilenceCountsOnlyAfterTheInputHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := Start(end(silent(t), io.Discard), end(paced(t, nil, time.Hour), io.Discard))
		if err := r.Wait(t.Context(), fiveQuiet); err != nil {
			t.Error(err)
		}
	})
}

func TestASlowClientIsNotASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := writerFunc(func(p []byte) (int, error) {
			time.Sleep(time.Minute)
			return len(p), nil
		})
		r := Start(end(request(), slow), end(paced(t, nil, 0, 0), io.Discard))
		time.Sleep(time.Second)
		if blocked := r.OutputBlocked(); blocked != time.Second {
			t.Errorf("blocked for %v", blocked)
		}
		if err := r.Wait(t.Context(), fiveQuiet); err != nil || r.OutputBlocked() != 0 {
			t.Errorf("got %v, blocked for %v", err, r.OutputBlocked())
		}
	})
}

func TestAClientsFailuresAreToldApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := Start(end(iotest.ErrReader(errBroken), io.Discard), end(silent(t), io.Discard)).
			Wait(t.Context(), fiveQuiet)
		if _, ok := errors.AsType[*InputError](err); !ok || !errors.Is(err, errBroken) {
			t.Errorf("a failed read gave %v", err)
		}
		short := func([]byte) (int, error) { return 0, nil }
		for want, write := range map[error]writerFunc{errBroken: failing, io.ErrShortWrite: short} {
			err = Start(end(silent(t), write), end(paced(t, nil, 0), io.Discard)).Wait(t.Context(), fiveQuiet)
			if _, ok := errors.AsType[*OutputError](err); !ok || !errors.Is(err, want) {
				t.Errorf("a failed write gave %v, want %v", err, want)
			}
		}
	})
}

func TestAFailedServerStillHandsOverWhatArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got bytes.Buffer
		lost := fmt.Errorf("cannot resume: %w", io.EOF)
		reply := paced(t, lost, time.Minute, time.Minute)
		err := Start(end(request(), &got), end(reply, writerFunc(failing))).Wait(t.Context(), fiveQuiet)
		if !errors.Is(err, lost) || got.String() != ".." {
			t.Errorf("got %q, then %v", got.String(), err)
		}
	})
}

func TestCancellingIsNoCleanEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errBroken)
		defer cancel()
		err := Start(end(request(), io.Discard), end(silent(t), io.Discard)).Wait(ctx, fiveQuiet)
		if !errors.Is(err, errBroken) {
			t.Errorf("got %v", err)
		}
	})
}
