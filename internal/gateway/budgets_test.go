package gateway

import (
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
)

const mib = 1 << 20

func (f *fixture) held() budget.Usage {
	synctest.Wait()
	return f.gateway.access.Limits.Budget.Total()
}

// flood writes until that fails, and counts what was taken.
func flood(to io.Writer, taken *atomic.Int64) {
	chunk := make([]byte, 32<<10)
	for {
		n, err := to.Write(chunk)
		taken.Add(int64(n))
		if err != nil {
			return
		}
	}
}

func TestSixHundredUnreadChannelsStayWithinTheBudget(t *testing.T) {
	run(t, baseRules+"limits: {memory_per_user: 8MiB}", func(t *testing.T, f *fixture) {
		f.aws.servePort = func(net.Conn) {}
		var clients []*ssh.Client
		var tunnels []net.Conn
		for range 10 {
			client := f.connect("bob", f.bob)
			clients = append(clients, client)
			for range 60 {
				tunnels = append(tunnels, f.tunnel(client, "web-1:7"))
			}
		}
		// Writers that share a connection would wait on a mutex, which stops fake time.
		var taken atomic.Int64
		for i := range clients {
			go flood(eachInTurn(tunnels[i*60:][:60]), &taken)
		}
		if data := f.held().Data; data < 8*mib || data > 9*mib {
			t.Errorf("%d bytes are held", data)
		}
		// With no budget, the windows alone would take 1,200 MiB. Most of this is in the fake instance.
		if taken.Load() > 400*mib {
			t.Errorf("the gateway took %d MiB", taken.Load()/mib)
		}
		wantWorks(t, f.connect(webRoute, f.ann))
		f.wantReadiness(http.StatusOK, "ok")

		time.Sleep(budget.StallTimeout + time.Minute)
		stalled := func(event audit.Event) bool { return strings.Contains(event.Reason, "at your memory budget") }
		equal(t, "a stalled connection has ended", slices.ContainsFunc(f.events(audit.Close), stalled), true)
	})
}

// eachInTurn sends each write to the next connection.
func eachInTurn(conns []net.Conn) io.Writer {
	next := 0
	return writerFunc(func(p []byte) (int, error) {
		next++
		return conns[next%len(conns)].Write(p)
	})
}

func TestAUserAtTheirBudgetIsSlowedAndLosesNothing(t *testing.T) {
	run(t, baseRules+"limits: {memory_per_user: 1MiB}", func(t *testing.T, f *fixture) {
		upload := make([]byte, 3*mib)
		_, _ = rand.NewChaCha8([32]byte{}).Read(upload)
		want := sha256.Sum256(upload)
		f.aws.servePort = func(conn net.Conn) {
			// All in all, this takes longer than a stall may.
			sum := sha256.New()
			for range len(upload) / (64 << 10) {
				time.Sleep(2 * time.Second)
				_, _ = io.CopyN(sum, conn, 64<<10)
			}
			_, _ = conn.Write(sum.Sum(nil))
		}
		var uploads sync.WaitGroup
		for range 8 {
			tunnel := f.tunnel(f.connect("bob", f.bob), "web-1:7")
			uploads.Go(func() {
				_, _ = tunnel.Write(upload)
				var got [sha256.Size]byte
				_, _ = io.ReadFull(tunnel, got[:])
				equal(t, "checksum", got, want)
			})
		}
		if data := f.held().Data; data < mib || data > 2*mib {
			t.Errorf("%d bytes are held", data)
		}
		uploads.Wait()
		time.Sleep(5 * time.Second)
		equal(t, "data held afterwards", f.held().Data, 0)
	})
}

func TestIdleConnectionsHoldNoDataAndLeaveNothing(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		login := f.connect(webRoute, f.ann)
		tunnels := f.connect("bob", f.bob)
		f.startCat(login)
		wantWorks(t, login)
		wantEcho(t, f.tunnel(tunnels, "web-1:7"))
		time.Sleep(5 * time.Second)
		equal(t, "data held", f.held().Data, 0)
		equal(t, "KiB for each", f.held().Fixed>>10/2, 184)

		must(t, login.Close())
		must(t, tunnels.Close())
		time.Sleep(time.Minute)
		equal(t, "held afterwards", f.held(), budget.Usage{})
	})
}

func TestTheLastOfTheMemoryIsKeptForOthers(t *testing.T) {
	run(t, baseRules+"limits: {memory: 128MiB, channels_per_connection: 1024}", func(t *testing.T, f *fixture) {
		client := f.connect("bob", f.bob)
		var err error
		for err == nil {
			_, err = client.Dial("tcp", "web-1:7")
		}
		wantRejection(t, err, ssh.ResourceShortage, "you hold more than your share")
		wantWorks(t, f.connect(webRoute, f.ann))
		f.wantReadiness(http.StatusOK, "ok")
	})
}

func TestTheGuardEndsConnectionsOfTheHeaviestUser(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		other := f.connect(webRoute, f.ann)
		for range 8 {
			f.connect("bob", f.bob)
		}
		f.wantMetric("connections 9")
		t.Setenv("GOMEMLIMIT", "off") // The guard then leaves this process's limit alone.
		inUse := int64(700 * mib)
		guard := func() { f.gateway.access.Limits.GuardMemory(func() int64 { return inUse }, zap.NewNop()) }
		guard()
		f.wantMetric("connections 9")

		inUse = 900 * mib
		guard()
		time.Sleep(10 * time.Second)
		f.wantMetric("connections 7")
		contains(t, f.last(audit.Close).Reason, "ran out of memory")
		wantWorks(t, other)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
