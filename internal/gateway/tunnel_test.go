package gateway

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

func TestATunnelPushesTheKeyThatTheClientProved(t *testing.T) {
	for _, throttling := range []time.Duration{0, 68 * time.Second} {
		run(t, baseRules, func(t *testing.T, f *fixture) {
			f.aws.dialDelay = throttling
			tunnel := f.tunnel(f.connect("bob", f.bob), "web-1.ssm:22")
			inner, err := handshake(tunnel, "ec2-user", f.aws.hostKey, f.bob)
			must(t, err)
			wantWorks(t, inner)
			opened := f.last(audit.Channel)
			equal(t, "OS user", opened.OSUser, "ec2-user")
			equal(t, "key", opened.InstanceKey, fingerprint(f.bob))
		})
	}
}

func TestNothingIsPushedForACertificateOrAnotherPort(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		f.tunnel(f.connect("bob", f.certify("bob", "permit-port-forwarding")), "web-1:22")
		wantEcho(t, f.tunnel(f.connect("bob", f.bob), "web-1:7"))
		equal(t, "pushes", len(f.aws.calls().pushes), 0)
	})
}

func TestATunnelGoesAheadWhenItsPushFails(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		f.aws.pushErr = errors.New("throttled")
		f.tunnel(f.connect("bob", f.bob), "web-1:22")
		failure := f.last(audit.Failure)
		equal(t, "reason", failure.Reason, "no key was pushed: throttled")
		equal(t, "OS user of the failure", failure.OSUser, "ec2-user")
		opened := f.last(audit.Channel)
		equal(t, "push of the channel", opened.OSUser+opened.InstanceKey, "")
	})
}

func TestARemoteHostIsReachedThroughARunningInstanceThatTheRuleCovers(t *testing.T) {
	rules := strings.Replace(baseRules, "ports: [22, 7]", `remote_hosts: ["db.internal:5432"]`, 1)
	run(t, rules, func(t *testing.T, f *fixture) {
		f.aws.instances[0].State = "stopped"
		f.aws.instances[2].Agent = "offline"
		for _, i := range []int{0, 1, 3} {
			f.aws.instances[i].Agent = "online"
		}
		_, err := f.connect("bob", f.bob).Dial("tcp", "DB.internal:5432")
		wantRejection(t, err, ssh.ConnectionFailed, "the agent is too old")
		failure := f.last(audit.Failure)
		equal(t, "instance", failure.Instance, f.aws.instances[3].ID)
		equal(t, "host", failure.Host, "db.internal")
	})
}

func TestASlowUploadIsWholeOrAuditedAsCut(t *testing.T) {
	const size = 1 << 20
	for _, test := range []struct {
		pause  time.Duration
		reason string
	}{
		{pause: inputStallTimeout / 2},
		{pause: inputStallTimeout * 2, reason: reasonUploadCut},
	} {
		run(t, baseRules, func(t *testing.T, f *fixture) {
			received := make(chan int64, 1)
			f.aws.servePort = func(conn net.Conn) { received <- readSlowly(conn, test.pause) }
			tunnel := f.tunnel(f.connect("bob", f.bob), "web-1:7")
			_, err := tunnel.Write(make([]byte, size))
			must(t, err)
			must(t, tunnel.Close())
			equal(t, "whole", <-received == size, test.reason == "")
			equal(t, "reason", f.last(audit.Close).Reason, test.reason)
		})
	}
}

// readSlowly pauses before each 100 kB, and returns how much it read.
func readSlowly(conn net.Conn, pause time.Duration) int64 {
	var total int64
	for {
		time.Sleep(pause)
		n, err := io.CopyN(io.Discard, conn, 100_000)
		total += n
		if err != nil {
			return total
		}
	}
}

func TestABrokenStdioForwardEndsItsConnection(t *testing.T) {
	for originPort, survives := range map[uint32]bool{65535: false, 50000: true} {
		run(t, baseRules, func(t *testing.T, f *fixture) {
			client := f.connect("bob", f.bob)
			payload := struct {
				Host       string
				Port       uint32
				OriginHost string
				OriginPort uint32
			}{"web-1", echoPort, "127.0.0.1", originPort}
			channel, _, err := client.OpenChannel("direct-tcpip", ssh.Marshal(payload))
			must(t, err)
			wantEcho(t, channel)
			must(t, f.aws.calls().streams[0].far.Reset())
			equal(t, "connected", isConnected(client), survives)
			contains(t, f.events(audit.Close)[0].Reason, "reset")
		})
	}
}

func TestTheOrderOfTunnelRulesDoesNotChooseTheRole(t *testing.T) {
	const rule = `
  - name: %s
    users: [bob]
    role: arn:aws:iam::111122223333:role/%[1]s
    targets: {tags: {Name: "web-*"}}
    tunnel: {ports: [22, 7], push_key_for: [ec2-user], remote_hosts: ["db.internal:5432"]}`
	for _, names := range [][2]string{{"first", "second"}, {"second", "first"}} {
		run(t, "rules:"+fmt.Sprintf(rule, names[0])+fmt.Sprintf(rule, names[1]), func(t *testing.T, f *fixture) {
			client := f.connect("bob", f.bob)
			f.tunnel(client, "web-1:22")
			f.tunnel(client, "web-1:7")
			_, _ = client.Dial("tcp", "db.internal:5432")
			const role = "arn:aws:iam::111122223333:role/first"
			equal(t, fmt.Sprint("roles for ", names), fmt.Sprint(f.aws.calls().roles), fmt.Sprint([]string{role, role, role}))
		})
	}
}
