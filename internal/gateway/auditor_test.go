package gateway

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

// wantEvents compares the connections' events, apart from the times and the chain.
func (f *fixture) wantEvents(want ...audit.Event) {
	f.t.Helper()
	got := f.events()
	if len(got) != len(want) {
		f.t.Fatalf("got %d events, want %d: %+v", len(got), len(want), got)
	}
	for i := range got {
		got[i].Time, got[i].Chain, got[i].Sequence, got[i].Previous = time.Time{}, "", 0, ""
		gotLine, err := json.Marshal(got[i])
		must(f.t, err)
		wantLine, err := json.Marshal(want[i])
		must(f.t, err)
		equal(f.t, "event", string(gotLine), string(wantLine))
	}
}

func (f *fixture) loginEvent(user string, key ssh.Signer, route string) audit.Event {
	return audit.Event{
		Version:    1,
		Kind:       audit.Login,
		Connection: f.last(audit.Login).Connection,
		Source:     "127.0.0.1:50000",
		User:       user,
		Key:        fingerprint(key),
		Route:      route,
	}
}

// onWeb adds what an event says of the first session to web-1.
func onWeb(event audit.Event, mode, rule string, port int) audit.Event {
	event.Mode = mode
	event.Target = "web-1"
	event.Rules = []string{rule}
	event.AWSAccount = "111122223333"
	event.Region = "eu-west-1"
	event.Instance = webID
	event.InstanceName = "web-1"
	event.Port = port
	event.SSMSession = "session-1"
	return event
}

func opening(event audit.Event, kind string) audit.Event {
	event.Kind = audit.Channel
	event.Channel = 1
	event.Type = kind
	return event
}

func closing(event audit.Event, bytesIn, bytesOut int64) audit.Event {
	event.Kind = audit.Close
	event.BytesIn = &bytesIn
	event.BytesOut = &bytesOut
	return event
}

func leaving(event audit.Event, seconds float64) audit.Event {
	event.Kind = audit.Close
	event.Seconds = seconds
	event.Reason = "the client left"
	return event
}

func TestTheAuditLinesOfALogin(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		execute(client, "nonsense\n{}", "")
		time.Sleep(3 * time.Second)
		must(t, client.Close())

		login := f.loginEvent("ann", f.ann, webRoute)
		upstream := onWeb(login, "login", "logins", 22)
		upstream.OSUser = "ec2-user"
		upstream.InstanceKey = f.aws.calls().pushes[0].key
		opened := opening(upstream, "exec")
		opened.Command = "nonsense\n{}"
		closed := closing(opened, 0, int64(len("not found")))
		closed.ExitStatus = new(uint32(127))
		f.wantEvents(login, opened, closed, leaving(upstream, 3))
		equal(t, "session's reason", f.aws.calls().reasons[0], "ssm-gatewayd user=ann connection="+login.Connection)
	})
}

func TestTheAuditLinesAndMetricsOfATunnel(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect("bob", f.bob)
		tunnel := f.tunnel(client, "web-1:7")
		wantEcho(t, tunnel)
		time.Sleep(2 * time.Second)
		must(t, tunnel.Close())
		time.Sleep(time.Second)
		must(t, client.Close())

		login := f.loginEvent("bob", f.bob, "bob")
		opened := opening(onWeb(login, "tunnel", "tunnels", echoPort), "direct-tcpip")
		closed := closing(opened, 4, 4)
		closed.Seconds = 2
		f.wantEvents(login, opened, closed, leaving(login, 3))
		f.wantMetric(`bytes_total{direction="in"} 4`)
		f.wantMetric(`bytes_total{direction="out"} 4`)
		f.wantMetric(`events_total{event="close"} 2`)
		f.wantMetric("dial_seconds_count 1")
	})
}

func TestNothingStartsThatCannotBeAudited(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		ann := f.connect(webRoute, f.ann)
		wantWorks(t, ann)
		bob := f.connect("bob", f.bob)
		f.wantMetric("connections 2")
		must(t, f.gateway.access.Audit.Close())

		equal(t, "status", execute(ann, "echo unaudited", "").status, -1)
		equal(t, "commands", len(f.aws.calls().commands), 1)
		if _, err := bob.Dial("tcp", "web-1:7"); err == nil {
			t.Error("a tunnel was opened")
		}
		equal(t, "a new client is connected", isConnected(f.connect(webRoute, f.ann)), false)
		f.wantMetric("connections 0")

		// A reload reopens the file.
		f.reload(baseRules)
		wantWorks(t, f.connect(webRoute, f.ann))
	})
}

func TestARecordingHasTheOutput(t *testing.T) {
	run(t, withLogin("record: true"), func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		for command, output := range map[string]string{"echo héllo": "héllo", "nonsense": "not found"} {
			execute(client, command, "")
			content, err := os.ReadFile(f.last(audit.Channel).Recording)
			must(t, err)
			header, events, _ := strings.Cut(string(content), "\n")
			contains(t, header, `"title":"ann as ec2-user on `+webID)
			equal(t, "events", events, `[0.000000, "o", "`+output+"\"]\n")
		}
	})
}

func TestNothingStartsThatCannotBeRecorded(t *testing.T) {
	run(t, withLogin("record: true"), func(t *testing.T, f *fixture) {
		must(t, os.WriteFile(filepath.Join(f.dir, "recordings"), nil, 0o600))
		client := f.connect(webRoute, f.ann)
		equal(t, "status", execute(client, "echo unrecorded", "").status, -1)
		equal(t, "commands", len(f.aws.calls().commands), 0)
		equal(t, "reason", f.last(audit.Close).Reason, reasonCannotRecord)
		f.wantMetric(`write_errors_total{file="recording"} 1`)
	})
}
