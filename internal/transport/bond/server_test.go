package bond

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// A peer speaks to the daemon directly.
type peer struct {
	net.Conn
	greeting greeting
	encoder  encoder
}

func (w *world) peer() *peer {
	w.t.Helper()
	conn, err := w.listener.DialContext(w.t.Context(), "", "")
	must(w.t, err)
	said, err := readGreeting(conn)
	must(w.t, err)
	return &peer{Conn: conn, greeting: said}
}

func (p *peer) send(f frame) *peer {
	_, _ = p.Write(p.encoder.append(nil, f))
	return p
}

func (p *peer) start() *peer {
	return p.send(frame{kind: kindHello, version: newestVersion, secret: p.greeting.secret, resumeTimeout: 24 * time.Hour})
}

// lastWords reads until the daemon hangs up.
func (p *peer) lastWords() string {
	said, _ := io.ReadAll(p)
	return string(said)
}

func TestAWrongSecretOrVersionIsRefused(t *testing.T) {
	inWorld(t, echo, func(t *testing.T, w *world) {
		c := w.open(1)
		wrong := c.pool.secret
		wrong[15] ^= 1
		for want, hello := range map[string]frame{
			"no such bond":   {kind: kindHello, version: newestVersion, joins: true, secret: wrong},
			"not the secret": {kind: kindHello, version: newestVersion, secret: c.pool.secret},
			"version 3":      {kind: kindHello, version: 3, joins: true, secret: c.pool.secret},
		} {
			wantText(t, w.peer().send(hello).lastWords(), want)
		}
		wantEcho(t, c)
		if bonds, lanes := w.server.bondCount.Load(), w.server.lanes.Load(); bonds != 1 || lanes != 1 {
			t.Errorf("%d bonds and %d lanes", bonds, lanes)
		}
	})
}

func TestSilentPeersAreCappedAndLockNobodyOut(t *testing.T) {
	inWorld(t, echo, func(t *testing.T, w *world) {
		var silent []*peer
		for range 3 * maxPending {
			silent = append(silent, w.peer())
		}
		began := time.Now()
		silent[2*maxPending-1].lastWords()
		if time.Since(began) != 0 {
			t.Error("a peer beyond the cap was kept")
		}
		wantEcho(t, w.open(1))
		silent[len(silent)-1].lastWords()
		if took := time.Since(began); took != helloTimeout {
			t.Errorf("the last was kept for %v", took)
		}
	})
}

func TestAFloodOfLanesAndBondsStaysWithinTheCaps(t *testing.T) {
	inWorld(t, echo, func(t *testing.T, w *world) {
		w.outliveSessions()
		c := w.open(1)
		flooder := w.peer().start()
		for range 10 * maxLanesPerBond {
			synctest.Wait()
			w.peer().send(frame{kind: kindHello, version: newestVersion, joins: true, secret: flooder.greeting.secret})
		}
		synctest.Wait()
		if lanes := w.server.lanes.Load(); lanes != 1+maxLanesPerBond {
			t.Errorf("%d lanes", lanes)
		}

		for range maxBonds - 2 {
			p := w.peer().start()
			synctest.Wait()
			_ = p.Close()
		}
		wantText(t, w.peer().start().lastWords(), ErrFull.Error())
		first, _ := w.dial(t.Context(), false)
		if _, err := w.dialer(1).Open(t.Context(), first); !errors.Is(err, ErrFull) {
			t.Errorf("got %v", err)
		}
		wantEcho(t, c)

		// They asked to be kept for a day.
		time.Sleep(maxResumeTimeout + time.Second)
		if bonds := w.server.bondCount.Load(); bonds != 2 {
			t.Errorf("%d bonds are left", bonds)
		}
	})
}

func TestAPeerCannotMakeTheDaemonHoldMoreThanItsWindow(t *testing.T) {
	for name, offsetOf := range map[string]func(i uint64) uint64{
		"beyond the window": func(i uint64) uint64 { return 1 + i*maxChunk },
		"overlapping":       func(i uint64) uint64 { return 1 + i },
	} {
		inWorld(t, echo, func(t *testing.T, w *world) {
			p := w.peer().start()
			said := make(chan string)
			go func() { said <- p.lastWords() }()
			for i := range uint64(maxWindow/maxChunk + 2) {
				p.send(frame{kind: kindData, offset: offsetOf(i), data: make([]byte, maxChunk)})
			}
			wantText(t, name+<-said, errOverflow.Error())
		})
	}
}

// FuzzDaemon gives the daemon's end any frames, with true checksums so that they get past them.
func FuzzDaemon(f *testing.F) {
	var seed []byte
	for _, example := range []frame{
		{kind: kindData, offset: 2, data: []byte("cd")}, {kind: kindData, data: []byte("ab")}, {kind: kindEnd, offset: 4},
		{kind: kindPing}, {kind: kindAck, counted: 1, offset: 5, limit: 1 << 63}, {kind: kindHello}, {kind: kindReset},
		{kind: kindClosed},
	} {
		encoded := new(encoder).append(nil, example)
		seed = append(seed, encoded[:len(encoded)-4]...)
		f.Add(encoded)
	}
	f.Add(seed)
	f.Add(greeting{}.encode())

	f.Fuzz(func(t *testing.T, input []byte) {
		_, _ = readGreeting(bytes.NewReader(input))
		if parsed, err := (&decoder{from: bytes.NewReader(input)}).next(); err == nil && len(parsed.data) > maxChunk {
			t.Fatalf("a frame of %d bytes", len(parsed.data))
		}

		now := time.Now()
		m := newMachine(func() int { return firstWindow }, false, now)
		l := m.attach(now)
		m.out.write([]byte("reply"))
		for len(input) >= headerLength {
			k := kind(input[0])
			length := int(be.Uint16(input[1:]))
			if !fits(k, length) || len(input) < headerLength+length {
				return
			}
			m.schedule(now)
			m.output(l, now)
			if m.receive(l, parse(k, bytes.Clone(input[headerLength:][:length])), now) != nil {
				return
			}
			input = input[headerLength+length:]
			if held := m.in.next + m.in.earlyBytes; held > firstWindow+1 || m.out.delivered > m.out.next {
				t.Fatalf("%d bytes are held, and %d of %d delivered", held, m.out.delivered, m.out.next)
			}
		}
	})
}

// Version 1 must stay readable, since the client and the daemon are upgraded apart.
func TestTheWireFormatOfVersion1(t *testing.T) {
	var e encoder
	out := greeting{oldest: 1, newest: 1, port: 22, secret: secret{1}}.encode()
	out = e.append(out, frame{kind: kindHello, version: 1, joins: true, secret: secret{1}, resumeTimeout: time.Minute})
	out = e.append(out, frame{kind: kindData, offset: 7, backlog: true, data: []byte("hi")})
	out = e.append(out, frame{kind: kindEnd, offset: 9})
	out = e.append(out, frame{kind: kindPing})
	out = e.append(out, frame{kind: kindAck, counted: 1, offset: 2, limit: 3})
	out = e.append(out, frame{kind: kindReset, data: []byte("no")})
	want, err := os.ReadFile("testdata/version1.hex")
	must(t, err)
	if got := hex.Dump(out); got != string(want) {
		t.Errorf("got\n%s", got)
	}
}

func TestTheWireFormatOfVersion2(t *testing.T) {
	got := hex.EncodeToString(new(encoder).append(nil, frame{kind: kindClosed, secret: secret{1}}))
	if want := "070010" + "01000000000000000000000000000000" + "8a1b77c0"; got != want {
		t.Errorf("got %s", got)
	}
}
