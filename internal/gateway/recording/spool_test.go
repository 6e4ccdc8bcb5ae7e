package recording

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAnotherReplicaSeesARunningSessionAndThenItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := storetest.NewRemote(t)
		r := newReplica(t, objects, t.TempDir()).upload()
		other := newReplica(t, objects, t.TempDir())
		recording := r.begin(1, "ann", "so far")
		r.want(1, "so far", "no end")
		pass(flushInterval)
		other.want(1, "so far", "no end")

		rest := strings.Repeat("é", partSize)
		must(t, errors.Join(write(recording, rest), recording.Close()))
		synctest.Wait()
		other.want(1, "so far"+rest, "")
		if r.Spooled() != 0 || storedBytes(t, objects) > partSize/20 {
			t.Errorf("%d bytes are spooled, and %d stored", r.Spooled(), storedBytes(t, objects))
		}

		must(t, objects.Delete(t.Context(), part{id: ID(connection, 1), number: 1}.key()))
		other.want(1, rest, "a gap before part 2")
	})
}

func TestRecordingsWaitOutAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := storetest.NewRemote(t)
		objects.Down.Store(true)
		r := newReplica(t, objects, t.TempDir()).upload()
		other := newReplica(t, objects, t.TempDir())
		recording := r.begin(1, "ann", "")
		for range 30 {
			must(t, write(recording, "x"))
			pass(flushInterval)
		}
		must(t, errors.Join(recording.Close(), r.Probe()))
		if r.spool.size() > 3*fileCost {
			t.Errorf("it was chopped into %d parts", r.Spooled()/fileCost)
		}
		r.want(1, strings.Repeat("x", 30), "the store is down")
		if _, err := other.export(connection, io.Discard); !errors.Is(err, storetest.ErrDown) {
			t.Errorf("elsewhere: %v", err)
		}

		objects.Down.Store(false)
		pass(retryDelay)
		other.want(1, strings.Repeat("x", 30), "")
	})
}

func TestAFullSpoolRefusesOneUserAndThenAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := storetest.NewRemote(t)
		objects.Down.Store(true)
		r := newReplica(t, objects, t.TempDir())
		r.limits.SpoolPerUser = 100 << 10
		r.limits.Spool = 200 << 10
		r.upload()
		fill := func(channel int, user string, want error) {
			t.Helper()
			recording := r.begin(channel, user, "")
			began := time.Now()
			if err := write(recording, strings.Repeat("x", 1<<20)); !errors.Is(err, want) || time.Since(began) != maxPause {
				t.Errorf("%s's session: %v after %v", user, err, time.Since(began))
			}
			_ = recording.Close()
			if _, err := r.create(channel+1, user); !errors.Is(err, want) {
				t.Errorf("%s's next: %v", user, err)
			}
		}
		fill(1, "ann", ErrUserSpoolFull)
		must(t, r.Probe())
		fill(3, "bob", ErrSpoolFull)
		if _, err := r.create(5, "cy"); !errors.Is(err, ErrSpoolFull) || !errors.Is(r.Probe(), ErrSpoolFull) {
			t.Errorf("got %v, and from the probe %v", err, r.Probe())
		}

		objects.Down.Store(false)
		pass(retryDelay)
		must(t, r.Probe())
		// With the store back, a session that is larger than the spool only has to wait.
		output := strings.Repeat("y", 1<<20)
		must(t, r.begin(6, "ann", output).Close())
		synctest.Wait()
		r.want(6, output, "")
	})
}

func TestASpoolIsTakenOverOnlyOnceItsProcessHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := storetest.NewRemote(t)
		dir := t.TempDir()
		first := newReplica(t, objects, dir)
		recording := first.begin(1, "ann", "before")
		second := newReplica(t, objects, dir)
		second.limits.SpoolPerUser = fileCost
		second.upload()
		pass(flushInterval)
		if storedBytes(t, objects) != 0 {
			t.Error("a running replica's part was taken")
		}

		objects.Down.Store(true)
		must(t, errors.Join(write(recording, " and after"), recording.Close()))
		if err := first.Close(t.Context()); err == nil || !strings.Contains(err.Error(), "are left in") {
			t.Errorf("got %v", err)
		}
		pass(flushInterval)
		if _, err := second.create(2, "ann"); !errors.Is(err, ErrUserSpoolFull) {
			t.Errorf("what was taken over does not count for its user: %v", err)
		}
		objects.Down.Store(false)
		pass(retryDelay)
		newReplica(t, objects, t.TempDir()).want(1, "before and after", "")
	})
}

func TestNothingCanBeAddedToWhatACrashLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := newLocal(t)
		recording := first.begin(1, "ann", "unsealed")
		if first.Close(canceled()) == nil {
			t.Fatal("the seal was not left in the spool")
		}
		second := newReplica(t, first.objects, first.stateDir).upload()
		pass(flushInterval)
		second.want(1, "unsealed", "are not sealed")
		lines, end := Searching("unsealed", func(Header) error { return nil }, func(Hit) {})
		_, err := second.NewReader(t.Context()).Read(t.Context(), ID(connection, 1), lines)
		if end(); err != nil || !lines.PastSeal() {
			t.Errorf("a hit passes for sealed: %v", err)
		}

		must(t, write(recording, " and forged"))
		second.want(1, "unsealed and forged", "was edited")
		_ = recording.Close()
	})
}

func canceled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
