package reaper

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errDenied = errors.New("denied")

// outage returns a session whose termination hangs if it starts within the given time.
func outage(length time.Duration, ended *atomic.Bool) Session {
	over := time.Now().Add(length)
	return Session{
		ID:      "s",
		Err:     context.DeadlineExceeded,
		IsFinal: func(err error) bool { return errors.Is(err, errDenied) },
		Terminate: func(ctx context.Context) error {
			if time.Now().Before(over) {
				<-ctx.Done()
				return ctx.Err()
			}
			ended.Store(true)
			return nil
		},
	}
}

func TestASessionEndsOnceTheOutageDoes(t *testing.T) {
	for name, test := range map[string]struct{ outage, exit time.Duration }{
		"an exit during a short outage":    {2 * time.Second, 0},
		"an exit just after a long outage": {10 * time.Minute, 10 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			var r Reaper
			var ended atomic.Bool
			r.Add(outage(test.outage, &ended))
			time.Sleep(test.exit)
			if left := r.Wait(); len(left) > 0 || !ended.Load() {
				t.Errorf("%s: %v is left", name, left)
			}
		})
	}
}

func TestAnOutageDelaysAnExitOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Reaper
		var ended atomic.Bool
		r.Add(outage(2*retryFor, &ended))
		began := time.Now()
		if left := r.Wait(); len(left) != 1 || time.Since(began) != exitWait {
			t.Errorf("%v is left after %v", left, time.Since(began))
		}
		time.Sleep(3 * retryFor)
		if ended.Load() {
			t.Error("the retries went on beyond their limit")
		}
	})
}

func TestADenialIsReportedAndNotRetried(t *testing.T) {
	var r Reaper
	var ended atomic.Bool
	session := outage(0, &ended)
	session.Err = errDenied
	r.Add(session)
	if left := r.Wait(); len(left) != 1 || !errors.Is(left[0].Err, errDenied) || ended.Load() {
		t.Errorf("%v is left", left)
	}
}
