package gateway

import (
	"fmt"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

func TestStalledHandshakesAreLimitedAndTimeOut(t *testing.T) {
	run(t, baseRules+"limits: {handshakes: 2}", func(t *testing.T, f *fixture) {
		established := f.connect(webRoute, f.ann)
		f.wantMetric("handshakes 0")
		f.socket()
		f.socket()
		f.wantMetric("handshakes 2")
		if _, err := f.tryConnect(webRoute, f.ann); err == nil {
			t.Error("a third handshake was let in")
		}
		f.wantMetric("refused_handshakes_total 1")

		time.Sleep(handshakeTimeout)
		f.wantMetric("handshakes 0")
		wantWorks(t, f.connect(webRoute, f.ann))
		wantWorks(t, established)
	})
}

func TestFiftyLoginsFromOneAddressWaitForTheirHandshakes(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		var sockets []net.Conn
		for range 50 {
			sockets = append(sockets, f.socket())
		}
		f.wantMetric("handshakes 32")
		var logins errgroup.Group
		for _, socket := range sockets {
			logins.Go(func() error {
				_, err := handshake(socket, webRoute, f.gateway.sshd.HostKeys[0], f.ann)
				return err
			})
		}
		must(t, logins.Wait())
		f.wantMetric("connections 50")
	})
}

func TestASourcesWaitIsBounded(t *testing.T) {
	run(t, baseRules+"limits: {handshakes_per_source: 1}", func(_ *testing.T, f *fixture) {
		for range 1 + maxWaitingPerSource + 1 {
			f.socket()
		}
		f.wantMetric("refused_handshakes_total 1")
		time.Sleep(maxAdmissionWait)
		f.wantMetric(fmt.Sprint("refused_handshakes_total ", maxWaitingPerSource))
	})
}

func TestBehindAProxyASourceIsTheClientsNetwork(t *testing.T) {
	settings := baseRules + "trusted_proxies: [127.0.0.1]\nlimits: {handshakes_per_source: 1}"
	run(t, settings, func(t *testing.T, f *fixture) {
		from := func(ip string) net.Conn {
			socket := f.socket()
			_, err := fmt.Fprintf(socket, "PROXY TCP6 %s ::1 1234 22\r\n", ip)
			must(t, err)
			synctest.Wait()
			return socket
		}
		from("2001:db8::1")
		from("2001:db8::2")
		f.wantMetric("handshakes 1")
		_, err := handshake(from("2001:db8:1::1"), "ann", f.gateway.sshd.HostKeys[0], f.ann)
		must(t, err)
		equal(t, "source", f.last(audit.Login).Source, "[2001:db8:1::1]:1234")
	})
}

func TestConnectionsAreLimitedForEachUser(t *testing.T) {
	run(t, baseRules+"limits: {connections_per_user: 1}", func(t *testing.T, f *fixture) {
		first := f.connect(webRoute, f.ann)
		equal(t, "the first is connected", isConnected(first), true)
		second := f.connect(webRoute, f.ann)
		_, err := second.NewSession()
		wantRejection(t, err, ssh.ResourceShortage, "too many connections")
		equal(t, "the second is connected", isConnected(second), false)
		equal(t, "reason", f.last(audit.Denial).Reason, "too many connections")
		equal(t, "bob is connected", isConnected(f.connect("bob", f.bob)), true)

		must(t, first.Close())
		f.wantMetric("connections 1")
		wantWorks(t, f.connect(webRoute, f.ann))
	})
}

func TestChannelsAreLimitedBeforeAWSIsCalled(t *testing.T) {
	run(t, baseRules+"limits: {channels_per_connection: 2, channels_per_user: 3}", func(t *testing.T, f *fixture) {
		first := f.connect("bob", f.bob)
		second := f.connect("bob", f.bob)
		tunnel := f.tunnel(first, "web-1:7")
		f.tunnel(first, "web-1:7")
		_, err := first.Dial("tcp", "web-1:7")
		wantRejection(t, err, ssh.ResourceShortage, "too many channels")
		f.tunnel(second, "web-1:7")
		_, err = second.Dial("tcp", "web-1:7")
		wantRejection(t, err, ssh.ResourceShortage, "too many channels")
		equal(t, "lookups", f.aws.calls().lookups, 3)

		must(t, tunnel.Close())
		f.wantMetric("channels 2")
		wantEcho(t, f.tunnel(second, "web-1:7"))
	})
}

func TestSessionsArePacedAfterABurst(t *testing.T) {
	for _, limit := range []string{"sessions_per_second", "sessions_per_second_per_user"} {
		run(t, baseRules+"limits: {"+limit+": 1}", func(t *testing.T, f *fixture) {
			client := f.connect("bob", f.bob)
			began := time.Now()
			for range burstSeconds + 3 {
				f.tunnel(client, "web-1:7")
			}
			equal(t, limit, time.Since(began), 3*time.Second)
		})
	}
}

func TestOneUsersFloodIsRefusedAndDelaysNoOther(t *testing.T) {
	run(t, baseRules+"limits: {sessions_per_second: 2, sessions_per_second_per_user: 1}", func(t *testing.T, f *fixture) {
		const excess = 5
		flooder := f.connect("bob", f.bob)
		var flood sync.WaitGroup
		for range burstSeconds + int(maxRateWait/time.Second) + excess {
			flood.Go(func() { _, _ = flooder.Dial("tcp", "web-1:7") })
		}
		equal(t, "denials", len(f.events(audit.Denial)), excess)
		equal(t, "reason", f.last(audit.Denial).Reason, reasonTooFast)

		began := time.Now()
		wantWorks(t, f.connect(webRoute, f.ann))
		equal(t, "ann's wait", time.Since(began), 0)
		flood.Wait()
	})
}

func TestEndlessDenialsEndAConnection(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect("bob", f.bob)
		for range userDenialBurst {
			_, _, err := client.OpenChannel("tun@openssh.com", nil)
			wantRejection(t, err, ssh.UnknownChannelType, "not relayed")
		}
		equal(t, "connected", isConnected(client), true)
		_, _, _ = client.OpenChannel("tun@openssh.com", nil)
		equal(t, "connected", isConnected(client), false)
		equal(t, "reason", f.last(audit.Close).Reason, reasonTooManyDenials)
	})
}
