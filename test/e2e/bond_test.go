package e2e

import (
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

func withBond(t *testing.T, options sandbox.Options, flags ...string) (r *rig.Rig, daemon *rig.Command) {
	r = parallel(t, options)
	r.Setenv("SSM_PROXY_TRANSPORT", "bond")
	return r, r.InstallBond(r.Instance, flags...)
}

// portsDialled returns the port of each session so far.
func portsDialled(r *rig.Rig) string {
	var ports []string
	for _, call := range r.Calls(sandbox.StartSession) {
		ports = append(ports, call.Port)
	}
	return strings.Join(ports, " ")
}

func TestABondServesEveryCommandWithTheSamePins(t *testing.T) {
	r, _ := withBond(t, sandbox.Options{})
	r.SSH(r.Login, "true").With("SSM_PROXY_TRANSPORT=ssm").OK()
	rig.Same(t, r.SSH("-o", "StrictHostKeyChecking=yes", r.Login, "cat").Input("hello").OK(), "hello")
	r.Proxy("cp", r.Write("note", "text"), r.Login+":").OK()
	rig.Contains(t, r.Proxy("exec", r.Login, "--", "cat note").Run().Stdout, "text")
	rig.Same(t, portsDialled(r), "22 922 922 922")
	r.AwaitNoSessions(time.Minute)
	rig.Contains(t, doctor(r, r.Login).OK(), "a bond, through ssm-bondd on port 922")

	// The plain session's pin binds a bond too.
	if err := r.Instance.ReplaceHostKeys(); err != nil {
		t.Fatal(err)
	}
	r.InstallBond(r.Instance)
	rig.Contains(t, r.SSH(r.Login, "true").Run().Stderr, "the host key does not match")
}

func TestADownloadOutlivesEverySessionIfTheDaemonAllows(t *testing.T) {
	r, _ := withBond(t, sandbox.Options{}, "--outlive-sessions")
	data := rig.Noise(3 << 20)
	rig.WriteFile(t, r.RemotePath("big"), data)
	ssh := r.SSH("-o", "Compression=no", r.Login, "cat big").Start()
	for _, arrived := range []int{100 << 10, 1 << 20} {
		rig.Await(t, "a part of the file", func() bool { return len(ssh.Out.String()) > arrived })
		for _, session := range r.OpenSessions() {
			session.Close("")
		}
	}
	rig.Same(t, ssh.OK(), data)
	r.AwaitNoSessions(time.Minute)
}

func TestABondOnANodeKeepsToOneSession(t *testing.T) {
	node := sandbox.InstanceSpec{ID: "mi-0123456789abcdef0"}
	r, _ := withBond(t, sandbox.Options{Instances: []sandbox.InstanceSpec{node}})
	r.Setenv("SSM_PROXY_KEY_DELIVERY", "run-command")
	r.SSH("-o", "Compression=no", r.Login, "head -c 1500000 /dev/zero").OK()
	rig.Same(t, portsDialled(r), "922")
}

func TestWithNoDaemonABondIsAPlainSession(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: make([]sandbox.InstanceSpec, 2)})
	r.Setenv("SSM_PROXY_TRANSPORT", "bond")
	r.SSH(r.Login, "true").OK()
	r.SSH(r.Login, "true").OK()
	rig.Same(t, portsDialled(r), "922 22 22")

	// Something else has the port.
	other := r.Instances()[1]
	other.Serve(rig.BondPort, func(conn net.Conn) {
		_, _ = conn.Write([]byte("220 ready\r\n"))
		echo(conn)
	})
	r.SSH("ec2-user@"+other.ID(), "true").OK()
	rig.Contains(t, doctor(r, r.Login).OK(), "a plain session: on port 922")

	// doctor looks afresh, and so ends the wait.
	r.InstallBond(r.Instance)
	rig.Contains(t, doctor(r, r.Login).OK(), "a bond, through ssm-bondd")
	r.SSH(r.Login, "true").OK()
	ports := strings.Fields(portsDialled(r))
	rig.Same(t, slices.Index(ports[len(ports)-2:], "22"), -1)
}

func TestABondNeverTakesAnotherPortToSSHD(t *testing.T) {
	r, _ := withBond(t, sandbox.Options{})
	connected(r)
	rig.Same(t, portsDialled(r), "922 "+echoPort)
}

func TestASessionThatAWSClosesEndsTheBond(t *testing.T) {
	r, _ := withBond(t, sandbox.Options{})
	for _, reason := range []string{"", channel.IdleReason} {
		ssh := r.SSH(r.Login, "cat")
		echoes(r, ssh, ssh.StartPiped(), "ready")
		r.OpenSessions()[0].Close(reason)
		result := ssh.Wait()
		rig.Same(t, result.Code, 255)
		rig.Contains(t, result.Stderr, "AWS closed one of the bond's sessions", reason)
		r.AwaitNoSessions(time.Minute)
	}
}

func TestABondOutlivesAnAgentButNotARevocation(t *testing.T) {
	r, _ := withBond(t, sandbox.Options{})
	ssh := r.SSH(r.Login, "cat")
	stdin := ssh.StartPiped()
	echoes(r, ssh, stdin, "first")
	r.Sessions()[0].Vanish(true)
	echoes(r, ssh, stdin, "second")

	r.Deny("ssm:StartSession")
	for _, session := range r.OpenSessions() {
		session.Close("")
	}
	result := ssh.Wait()
	rig.Same(t, result.Code, 255)
	rig.Contains(t, result.Stderr, "access denied to ssm:StartSession")
}

func TestTheDaemonsEndIsReported(t *testing.T) {
	r, daemon := withBond(t, sandbox.Options{})
	ssh := r.SSH(r.Login, "cat")
	echoes(r, ssh, ssh.StartPiped(), "ready")
	daemon.Signal(syscall.SIGTERM)
	rig.Contains(t, ssh.Wait().Stderr, "ssm-bondd is stopping", "may be incomplete")
}
