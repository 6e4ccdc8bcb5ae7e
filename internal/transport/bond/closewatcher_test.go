package bond

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"
)

var errTerminated = fmt.Errorf("%w: by an administrator", ErrSessionClosed)

// version1Daemon changes the greeting, so that the client keeps to version 1.
type version1Daemon struct {
	net.Conn
	greeted bool
}

func (d *version1Daemon) Read(p []byte) (int, error) {
	if d.greeted {
		return d.Conn.Read(p)
	}
	d.greeted = true
	said, err := readGreeting(d.Conn)
	said.newest = 1
	return copy(p, said.encode()), err
}

// wantEnd reads what is left of a bond, which both ends must give up within a second.
func wantEnd(t *testing.T, w *world, c *Conn, want string) {
	t.Helper()
	must(t, c.SetReadDeadline(time.Now().Add(time.Second)))
	_, err := io.Copy(io.Discard, c)
	wantText(t, err, want)
	time.Sleep(time.Second)
	if _, open := w.count(); open != 0 || w.server.bondCount.Load() != 0 {
		t.Errorf("%d sessions and %d bonds are left", open, w.server.bondCount.Load())
	}
}

func TestClosingTheOnlySessionEndsTheBond(t *testing.T) {
	for _, version1 := range []bool{false, true} {
		inWorld(t, echo, func(t *testing.T, w *world) {
			w.version1 = version1
			c := w.open(MaxLanes)
			wantEcho(t, c)
			w.endSessions(errTerminated)
			wantEnd(t, w, c, "by an administrator")
		})
	}
}

func TestClosingOneSessionOfManyEndsTheBond(t *testing.T) {
	for _, version1 := range []bool{false, true} {
		inWorld(t, flood, func(t *testing.T, w *world) {
			w.version1 = version1
			c := w.open(4)
			readFor(t, c, noise(0), 2*time.Second)
			wantSessions(t, w, 4, 4)
			w.set(func() {
				w.sessions[2].cause = errTerminated
				w.sessions[2].cut()
			})
			// A replacement may be started before the daemon's answer comes. It must not last.
			wantEnd(t, w, c, "by an administrator")
		})
	}
}

func TestAReportOutlivesTheLaneThatTookIt(t *testing.T) {
	inWorld(t, echo, func(t *testing.T, w *world) {
		c := w.open(1)
		wantEcho(t, c)
		time.Sleep(time.Second)
		bursts := 0
		w.set(func() {
			w.fault = func() fault {
				if bursts++; bursts == 2 { // after the greeting
					return dies
				}
				return noFault
			}
		})
		w.endSessions(errTerminated)
		time.Sleep(time.Second)
		wantEnd(t, w, c, "by an administrator")
		wantSessions(t, w, 3, 0)
	})
}

func TestALostSessionIsReplaced(t *testing.T) {
	inWorld(t, echo, func(t *testing.T, w *world) {
		c := w.open(1)
		wantEcho(t, c)
		w.endSessions(io.ErrNoProgress)
		time.Sleep(2 * orphanLife)
		wantEcho(t, c)
		wantSessions(t, w, 2, 1)
	})
}

func TestASessionThatTheDaemonClosedIsReplaced(t *testing.T) {
	inWorld(t, echo, func(t *testing.T, w *world) {
		c := w.open(1)
		wantEcho(t, c)
		time.Sleep(time.Second)
		_, _ = w.sessions[0].Write([]byte("garbled"))
		time.Sleep(time.Second)
		wantEcho(t, c)
		wantSessions(t, w, 2, 1)
	})
}

func TestEitherVersionOutlastsALongOutage(t *testing.T) {
	for _, version1 := range []bool{false, true} {
		inWorld(t, flood, func(t *testing.T, w *world) {
			w.version1 = version1
			c := w.open(4)
			want := noise(0)
			readFor(t, c, want, 2*time.Second)
			w.set(func() {
				w.fault = func() fault { return losesTail }
				w.dialErr = io.ErrNoProgress
			})
			readFor(t, c, want, 3*stalledLife)
			w.set(func() {
				w.fault = nil
				w.dialErr = nil
			})
			if speed := readFor(t, c, want, 2*maxRetryDelay); speed == 0 {
				t.Error("nothing came after the outage")
			}
		})
	}
}

func TestABondOutlivesItsSessionsIfTheDaemonAllows(t *testing.T) {
	inWorld(t, echo, func(t *testing.T, w *world) {
		w.outliveSessions()
		c := w.open(1)
		wantEcho(t, c)
		w.set(func() { w.dialErr = io.ErrNoProgress })
		w.endSessions(errTerminated)
		time.Sleep(2 * orphanLife)
		w.set(func() { w.dialErr = nil })
		wantEcho(t, c)
	})
}

func TestTheDaemonEndsABondWhoseClientCannotReport(t *testing.T) {
	inWorld(t, echo, func(t *testing.T, w *world) {
		wantEcho(t, w.open(1))
		w.set(func() { w.dialErr = errDenied })
		w.endSessions(errTerminated)
		time.Sleep(orphanLife + time.Second)
		if left := w.server.bondCount.Load(); left != 0 {
			t.Errorf("%d bonds are left", left)
		}
	})
}
