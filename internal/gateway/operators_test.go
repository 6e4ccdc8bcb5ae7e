package gateway

import (
	"io"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
)

const disconnectPromise = 10 * time.Second

func TestADisconnectEndsOneUsersConnectionsInTime(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		ann := f.connect(webRoute, f.ann)
		wantWorks(t, ann)
		idle := f.connect("ann", f.ann)
		bob := f.connect("bob", f.bob)
		order, err := history.Orders.Give(t.Context(), f.gateway.records.Shared, history.Order{User: "ann"})
		must(t, err)
		time.Sleep(disconnectPromise)

		equal(t, "ann is connected", isConnected(ann) || isConnected(idle), false)
		equal(t, "bob is connected", isConnected(bob), true)
		equal(t, "reason", f.last(audit.Close).Reason, reasonDisconnected)
		replicas, err := history.Replicas(t.Context(), f.gateway.records)
		must(t, err)
		equal(t, "connections", history.Count(replicas, order).Connections, 2)
		// Her key is listed, so the order does not keep her out.
		wantWorks(t, f.connect(webRoute, f.ann))
	})
}

// slowSigner has its key accepted, and signs only later, as a security key does.
type slowSigner struct{ ssh.Signer }

func (s slowSigner) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	time.Sleep(2 * disconnectPromise)
	return s.Signer.Sign(random, data)
}

func TestAHandshakeCannotOutwaitADisconnect(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		time.AfterFunc(time.Second, func() {
			if _, err := history.Orders.Give(t.Context(), f.gateway.records.Shared, history.Order{User: "ann"}); err != nil {
				t.Error(err)
			}
		})
		client, err := f.tryConnect("ann", slowSigner{f.ann})
		time.Sleep(disconnectPromise)
		equal(t, "connected", err == nil && isConnected(client), false)
	})
}

func TestADrainLeavesEveryConnectionInTheHistory(t *testing.T) {
	run(t, withLogin("record: true"), func(t *testing.T, f *fixture) {
		equal(t, "output", execute(f.connect(webRoute, f.ann), "echo hello", "").stdout, "hello")
		must(t, f.gateway.Drain(t.Context()))

		found, err := history.Search(t.Context(), f.gateway.records, history.Filter{Instance: "web-1"}, 10)
		must(t, err)
		summaries := found.Connections
		if len(summaries) != 1 || len(summaries[0].Recordings) != 1 || summaries[0].BytesOut == 0 {
			t.Fatalf("got %+v", summaries)
		}
		equal(t, "reason", summaries[0].Reason, errShuttingDown.Error())
		equal(t, "recording", summaries[0].Recordings[0], summaries[0].Connection+"-1")
		replicas, err := history.Replicas(t.Context(), f.gateway.records)
		must(t, err)
		equal(t, "replicas", len(replicas), 0)
	})
}
