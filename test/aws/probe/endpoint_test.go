package probe

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// exchangeVersions is sshd up to its first packet.
func exchangeVersions(conn net.Conn) {
	_, _ = io.WriteString(conn, "SSH-2.0-"+private+"\r\n")
	reply := "Invalid SSH identification string.\r\n"
	if line, _ := bufio.NewReader(conn).ReadString('\n'); strings.HasPrefix(line, "SSH-2.0-") {
		reply = "\x00\x00\x04\x34\x07\x14"
	}
	_, _ = io.WriteString(conn, reply)
	_, _ = io.Copy(io.Discard, conn)
}

func TestFirstPing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name   string
		spec   sandbox.EndpointSpec
		denied string
		closed bool
		want   Outcome
		detail string
	}{
		{name: "answered", want: Answered, detail: holds},
		{name: "ignored", spec: sandbox.EndpointSpec{Pings: sandbox.IgnorePings}, want: Ignored, detail: fails},
		{name: "empty pong", spec: sandbox.EndpointSpec{Pings: sandbox.EmptyPongs}, want: Answered, detail: fails},
		{name: "closed", spec: sandbox.EndpointSpec{Pings: sandbox.CloseOnPing}, want: HungUp, detail: "status 1003"},
		{name: "passed on", spec: sandbox.EndpointSpec{Pings: sandbox.PingsAsData}, want: Garbled, detail: fails},
		{
			name: "capped lifetime", spec: sandbox.EndpointSpec{AllowsDuration: func(s int) bool { return s <= 60 }},
			want: Answered, detail: holds,
		},
		{name: "no endpoint", spec: sandbox.EndpointSpec{VPC: "vpc-other"}, want: NotSettled, detail: "has no EC2"},
		{name: "closed port", closed: true, want: NotSettled, detail: "even without a ping"},
		{name: "may not look", denied: "ec2:DescribeInstanceConnectEndpoints", want: NotSettled, detail: "permissions"},
		{name: "may not open", denied: "ec2-instance-connect:OpenTunnel", want: NotSettled, detail: "permissions"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := sandbox.NewWithoutSSHD(t, sandbox.Options{TLS: true})
			s.AddEndpoint(c.spec)
			if c.closed {
				s.Instances()[0].Serve(22, func(net.Conn) {})
			} else {
				s.Instances()[0].Serve(22, exchangeVersions)
			}
			if c.denied != "" {
				s.Deny(c.denied)
			}
			got := proberFor(s, nil).firstPing(t.Context())
			rig.Contains(t, got.Detail, c.detail)
			rig.Same(t, got.Outcome, c.want)
			rig.Lacks(t, got.Detail, private)
			checkNothingPrivate(t, s, got.Detail)
			if c.want != NotSettled {
				rig.Same(t, len(s.Calls(sandbox.OpenTunnel)), 2)
			}
		})
	}
}
