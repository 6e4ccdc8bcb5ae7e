package netdial

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const openTime = time.Second

// remote is a network in which each dial takes openTime.
type remote struct {
	spares

	mu      sync.Mutex
	failure error
	servers []net.Conn
}

func withRemote(t *testing.T, test func(*testing.T, *remote)) {
	synctest.Test(t, func(t *testing.T) {
		r := &remote{}
		r.open = func(ctx context.Context, _ string) (net.Conn, error) {
			select {
			case <-time.After(openTime):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.failure != nil {
				return nil, r.failure
			}
			client, server := net.Pipe()
			r.servers = append(r.servers, server)
			return client, nil
		}
		test(t, r)
		r.drop()
	})
}

func (r *remote) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = err
}

func (r *remote) server(i int) net.Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers[i]
}

// expectDial checks how long a dial takes, and that it carries data from the given server.
func (r *remote) expectDial(t *testing.T, address string, wait time.Duration, server int) {
	t.Helper()
	start := time.Now()
	conn, err := r.dial(t.Context(), "tcp", address)
	if err != nil || time.Since(start) != wait {
		t.Fatalf("the dial took %v, not %v: %v", time.Since(start), wait, err)
	}
	time.Sleep(2 * spareLife) // A connection in use does not expire.
	go func() {
		_, _ = io.WriteString(r.server(server), "hello")
		_ = r.server(server).Close()
	}()
	if got, err := io.ReadAll(conn); string(got) != "hello" || err != nil {
		t.Errorf("read %q: %v", got, err)
	}
}

func TestASpareSavesTheTimeSinceItWasBegun(t *testing.T) {
	for _, lead := range []time.Duration{0, openTime / 4, 2 * openTime} {
		withRemote(t, func(t *testing.T, r *remote) {
			r.add("a:443")
			time.Sleep(lead)
			r.expectDial(t, "a:443", max(0, openTime-lead), 0)
			r.expectDial(t, "a:443", openTime, 1)
		})
	}
}

func TestASpareForAnotherHostIsClosedUnused(t *testing.T) {
	withRemote(t, func(t *testing.T, r *remote) {
		r.add("a:443")
		time.Sleep(2 * openTime)
		r.expectDial(t, "b:443", openTime, 1)
		if sent, err := io.ReadAll(r.server(0)); len(sent) > 0 || err != nil {
			t.Errorf("the spare carried %q: %v", sent, err)
		}
	})
}

func TestASpareThatHasGoneBadIsNotUsed(t *testing.T) {
	for name, spoil := range map[string]func(*remote){
		"closed by the server": func(r *remote) { _ = r.server(0).Close() },
		"answered unasked":     func(r *remote) { _, _ = io.WriteString(r.server(0), "HTTP/1.1 408") },
		"too old":              func(*remote) { time.Sleep(spareLife) },
		"dropped":              func(r *remote) { r.drop() },
	} {
		t.Run(name, func(t *testing.T) {
			withRemote(t, func(t *testing.T, r *remote) {
				r.add("a:443")
				time.Sleep(2 * openTime)
				spoil(r)
				synctest.Wait()
				r.expectDial(t, "a:443", openTime, 1)
			})
		})
	}
}

func TestASparesEarlierFailureIsForgotten(t *testing.T) {
	withRemote(t, func(t *testing.T, r *remote) {
		r.fail(errors.New("unreachable"))
		r.add("a:443")
		time.Sleep(2 * openTime)
		r.fail(nil)
		r.expectDial(t, "a:443", openTime, 0)
	})
}

func TestASpareDelaysNeitherAnErrorNorACancellation(t *testing.T) {
	withRemote(t, func(t *testing.T, r *remote) {
		unreachable := errors.New("unreachable")
		r.fail(unreachable)
		r.add("a:443")
		start := time.Now()
		_, err := r.dial(t.Context(), "tcp", "a:443")
		if !errors.Is(err, unreachable) || time.Since(start) != openTime {
			t.Errorf("after %v: %v", time.Since(start), err)
		}

		r.add("a:443")
		ctx, cancel := context.WithTimeout(t.Context(), openTime/2)
		defer cancel()
		start = time.Now()
		_, err = r.dial(ctx, "tcp", "a:443")
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != openTime/2 {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}
