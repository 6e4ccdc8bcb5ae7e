package forward

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/memsession"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

// testForward is a forward on fake time.
type testForward struct {
	*Reconnecting
	tally   Tally
	session *channel.Session
	ctx     context.Context
	stop    context.CancelFunc
	exited  chan struct{}
	carried sync.WaitGroup
}

// onFakeTime must not be called from a parallel test, because smux shares a pool of channels
// between its sessions. Two collections empty it.
func onFakeTime(t *testing.T, options channel.Options, serve func(net.Conn), test func(*testing.T, *testForward)) {
	emptyPool := func() { runtime.GC(); runtime.GC() }
	emptyPool()
	defer emptyPool()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // lets the relays' goroutines end
		spec := channel.SessionSpec{Port: 80, Forwarding: &channel.Forwarding{}, Options: &options}
		stream, session := memsession.Dial(t, spec, serve)
		f := &testForward{session: session, exited: make(chan struct{})}
		f.ctx, f.stop = context.WithCancel(t.Context())
		f.Reconnecting = &Reconnecting{
			Life:         f.ctx,
			Dial:         func(context.Context) (Session, error) { return NewTunnel(stream, &Refusals{}, 0) },
			Warn:         func(what string, err error) { t.Log(what, err) },
			ClientExited: f.exited,
		}
		must(t, f.Open())
		test(t, f)
		f.finish()
	})
}

// resetting is a Local whose Close is a reset unless CloseWrite came first, as over TCP.
type resetting struct {
	*memnet.Conn
	clean bool
}

func (r *resetting) CloseWrite() error {
	r.clean = true
	return r.Conn.CloseWrite()
}

func (r *resetting) Close() error {
	if r.clean {
		return r.Conn.Close()
	}
	return r.Reset()
}

func (f *testForward) Failed() bool      { return f.tally.Failed.Load() > 0 }
func (f *testForward) Undelivered() bool { return f.tally.Undelivered.Load() > 0 }

func (f *testForward) dial() *memnet.Conn {
	client, local := memnet.PipeSize(256 << 10)
	f.carried.Go(func() { f.Carry(f.ctx, Connection{Local: &resetting{Conn: local}, Tally: &f.tally, Warn: f.Warn}) })
	return client
}

// finish ends the session as soon as the connections are over, as a forward for one command does.
func (f *testForward) finish() {
	f.carried.Wait()
	f.stop()
	f.Wait()
}

func TestTheUploadOfAClientThatHasLeftIsDeliveredOrReported(t *testing.T) {
	// The upload is more than the agent's kernel takes, and the server reads it for half a minute.
	const size, sendBuffer = 300 << 10, 32 << 10
	exit := func(f *testForward) { close(f.exited) }
	for name, c := range map[string]struct {
		rate      int
		then      func(*testForward)
		delivered bool
	}{
		"the client exits": {10_000, exit, true},
		"it only closes":   {10_000, func(*testForward) {}, true},
		"a signal":         {10_000, func(f *testForward) { f.stop() }, false},
		"a termination": {10_000, func(f *testForward) {
			exit(f)
			time.Sleep(3 * time.Second) // By then all is acknowledged.
			f.session.Close("")
		}, false},
		"a server that is too slow": {100, exit, false},
	} {
		t.Run(name, func(t *testing.T) {
			got := make(chan int, 1)
			serve := func(conn net.Conn) { got <- memsession.ReadSlowly(conn, size, c.rate, false) }
			onFakeTime(t, channel.Options{SendBuffer: sendBuffer}, serve, func(t *testing.T, f *testForward) {
				client := f.dial()
				_, err := client.Write(make([]byte, size))
				must(t, errors.Join(err, client.Close()))
				c.then(f)
				f.finish()
				time.Sleep(time.Hour)
				if n := <-got; (n == size) != c.delivered || f.Undelivered() == c.delivered {
					t.Errorf("the server got %d bytes; reported: %v", n, f.Undelivered())
				}
			})
		})
	}
}

func TestAServerThatDiesInMidUploadIsAReset(t *testing.T) {
	serve := func(conn net.Conn) { _, _ = io.CopyN(io.Discard, conn, 100<<10) }
	onFakeTime(t, channel.Options{RTT: 30 * time.Millisecond}, serve, func(t *testing.T, f *testForward) {
		client := f.dial()
		_, _ = client.Write(make([]byte, 250<<10))
		if _, err := io.ReadAll(client); err == nil {
			t.Error("the client saw a clean end")
		}
		f.finish()
		if !f.Undelivered() {
			t.Error("the loss was not reported")
		}
	})
}

func TestAClientThatIsResetInMidUploadIsReported(t *testing.T) {
	serve := func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
	onFakeTime(t, channel.Options{}, serve, func(t *testing.T, f *testForward) {
		client := f.dial()
		_, _ = client.Write(make([]byte, 600<<10))
		must(t, client.Reset())
		f.finish()
		if !f.Undelivered() {
			t.Error("the loss was not reported")
		}
	})
}

func TestAPauseThatCutsAReplyIsAFailureUnlessTheUserChoseIt(t *testing.T) {
	serve := func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
	for _, replyWait := range []time.Duration{0, time.Second} {
		onFakeTime(t, channel.Options{}, serve, func(t *testing.T, f *testForward) {
			f.current.tunnel.(*Tunnel).replyWait = replyWait
			client := f.dial()
			_, err := io.WriteString(client, "query")
			must(t, errors.Join(err, client.CloseWrite()))
			_, err = io.ReadAll(client)
			f.finish()
			if err == nil || f.Failed() != (replyWait == 0) || f.Undelivered() {
				t.Errorf("a reply wait of %v: %v; failed: %v", replyWait, err, f.Failed())
			}
		})
	}
}

// Each request starts with the sizes of its body and of the reply, in KiB, and whether the server
// then closes. Some clients half-close, some say goodbye across the server's close, and some reset.
func TestAThousandCleanEnds(t *testing.T) {
	serve := func(conn net.Conn) {
		var header [3]byte
		_, _ = io.ReadFull(conn, header[:])
		_, _ = io.CopyN(io.Discard, conn, int64(header[0])<<10)
		_, _ = conn.Write(make([]byte, int(header[1])<<10))
		if header[2] == 0 {
			_, _ = io.Copy(io.Discard, conn)
		}
	}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		options := channel.Options{Seed: seed, RTT: time.Duration(random.IntN(300)) * time.Millisecond}
		onFakeTime(t, options, serve, func(t *testing.T, f *testForward) {
			var clients sync.WaitGroup
			for i := range 50 {
				up, down, kind := random.IntN(4), 1+random.IntN(4), random.IntN(4)
				if i == 0 {
					up = 100
				}
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
				client := f.dial()
				clients.Go(func() {
					if err := converse(client, up, down, kind); err != nil {
						t.Errorf("seed %d, connection %d: %v", seed, i, err)
					}
				})
			}
			clients.Wait()
			if seed%2 == 0 {
				close(f.exited)
			} else {
				f.stop()
			}
			f.finish()
			if f.Failed() {
				t.Errorf("seed %d: a false alarm", seed)
			}
		})
	}
}

func converse(client *memnet.Conn, up, down, kind int) error {
	const halfCloses, saysGoodbye, closes, resets = 0, 1, 2, 3
	defer func() { _ = client.Close() }()
	request := append([]byte{byte(up), byte(down), 0}, make([]byte, up<<10)...)
	if kind < closes {
		request[2] = 1
	}
	_, err := client.Write(request)
	if kind == halfCloses {
		err = errors.Join(err, client.CloseWrite())
	}
	_, readErr := io.CopyN(io.Discard, client, int64(down)<<10)
	err = errors.Join(err, readErr)
	switch kind {
	case resets:
		return errors.Join(err, client.Reset())
	case closes:
		return err
	case saysGoodbye:
		_, _ = io.WriteString(client, "goodbye")
	}
	_, readErr = io.ReadAll(client)
	return errors.Join(err, readErr)
}

func TestAStalledReaderIsResetOnlyOnceItHoldsUpAnother(t *testing.T) {
	serve := func(conn net.Conn) {
		first := make([]byte, 1)
		if _, _ = conn.Read(first); first[0] == '!' {
			_, _ = conn.Write(make([]byte, 2*receiveBuffer))
		} else {
			_, _ = conn.Write(first)
		}
	}
	// The second connection comes before the jam, during it, and long after it.
	for _, delay := range []time.Duration{0, stallLimit, time.Hour} {
		onFakeTime(t, channel.Options{RTT: 30 * time.Millisecond}, serve, func(t *testing.T, f *testForward) {
			stalled := f.dial()
			_, _ = io.WriteString(stalled, "!")
			time.Sleep(delay)
			if _, err := io.WriteString(stalled, "?"); err != nil {
				t.Errorf("alone, the connection was reset within %v: %v", delay, err)
			}
			other := f.dial()
			time.Sleep(time.Minute - min(delay, time.Minute))
			asked := time.Now()
			_, _ = io.WriteString(other, "x")
			if reply, err := io.ReadAll(other); string(reply) != "x" || time.Since(asked) > stallLimit {
				t.Errorf("after %v, the other connection got %q and %v in %v", delay, reply, err, time.Since(asked))
			}
			if _, err := io.Copy(io.Discard, stalled); err == nil {
				t.Errorf("after %v, the stalled connection saw a clean end", delay)
			}
			must(t, other.Close())
		})
	}
}

func TestASessionLingersOnlyWhileItIsUsed(t *testing.T) {
	echo := func(conn net.Conn) { _, _ = io.CopyN(conn, conn, 1) }
	onFakeTime(t, channel.Options{}, echo, func(t *testing.T, f *testForward) {
		f.Linger = time.Minute
		client := f.dial()
		time.Sleep(time.Hour)
		_, _ = client.Write([]byte("x"))
		if got, err := io.ReadAll(client); string(got) != "x" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
		_ = client.Close()
		time.Sleep(f.Linger - time.Second)
		before := f.HasSession()
		if time.Sleep(time.Minute); !before || f.HasSession() {
			t.Errorf("a session before its time: %v, and after: %v", before, f.HasSession())
		}
	})
}
