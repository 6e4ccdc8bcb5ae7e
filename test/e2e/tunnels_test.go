package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

type tunnelStatus struct {
	Name, State, Address, Machine, Account, Needs, Kubeconfig string
	Connections, PID                                          int
	BytesSent                                                 int    `json:"bytes_sent"`
	LastError                                                 string `json:"last_error"`
}

func tunnelsOf(r *rig.Rig) map[string]tunnelStatus {
	r.T.Helper()
	var all []tunnelStatus
	if err := json.Unmarshal([]byte(r.Proxy("status", "--json").OK()), &all); err != nil {
		r.T.Fatal(err)
	}
	byName := map[string]tunnelStatus{}
	for _, status := range all {
		byName[status.Name] = status
	}
	return byName
}

// upDetached writes the file and brings it up, until the test ends.
func upDetached(r *rig.Rig, tunnels string) map[string]tunnelStatus {
	r.T.Helper()
	r.Write("ssm-proxy.yaml", "tunnels:\n"+tunnels)
	r.T.Cleanup(func() { r.Proxy("down").Run() })
	r.Proxy("up", "--detach").OK()
	return tunnelsOf(r)
}

// converse has one short connection.
func converse(t *testing.T, address string) {
	t.Helper()
	conn := awaitDial(t, "tcp", address)
	roundTrip(t, conn, "hello")
	must(t, conn.Close())
}

func TestNamedTunnelsAcrossAccounts(t *testing.T) {
	t.Parallel()
	r := rig.NewFleet(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "bastion"}, {Name: "bastion", Account: rig.AccountOf("staging")},
	}})
	serveEcho(r.Instance)
	port := portOf(listen(t, echo))
	up := upDetached(r, `
  plain: {target: bastion, port: 0, to: 7}
  one: {target: bastion, profile: staging, port: 0, to: `+port+`, via: ssh}
  two: {target: bastion, profile: staging, port: 0, to: `+port+`, via: ssh}`)
	rig.Same(t, fmt.Sprint(len(r.Sessions()), len(r.OpenSessions()),
		up["one"].State, up["one"].Account, up["plain"].Machine),
		fmt.Sprint(2, 0, "idle", rig.AccountOf("staging"), r.Instance.ID()))
	sockets, _ := filepath.Glob(r.StateDir + "/tunnels/*/socket")
	info, err := os.Stat(filepath.Dir(sockets[0]))
	must(t, err)
	rig.Same(t, info.Mode().Perm(), 0o700)

	one, two := awaitDial(t, "tcp", up["one"].Address), awaitDial(t, "tcp", up["two"].Address)
	roundTrip(t, one, "1")
	roundTrip(t, two, "22")
	now := tunnelsOf(r)["two"]
	rig.Same(t, fmt.Sprint(len(r.OpenSessions()), now.State, now.Connections, now.BytesSent), "1connected1 2")

	// A second up, from a folder below, leaves them to the first, unless they would lead elsewhere.
	again := r.Proxy("up", "plain", "--", "sh", "-c", "echo $SSM_PROXY_PORT_PLAIN")
	again.Dir = filepath.Dir(r.Write("src/file", ""))
	rig.Same(t, again.Says("up already"), portOf(up["plain"].Address)+"\n")
	r.Proxy("up", "--detach").With("AWS_PROFILE=staging").Fails("plain is up already", "down plain")
	r.Proxy("up", "one").With("SSM_PROXY_PROFILE=prod").Fails("SSM_PROXY_PROFILE=prod contradicts its profile")
	r.Proxy("down", "tow").Fails("Did you mean `two`")

	rig.Same(t, r.Proxy("down", "one").OK(), "Took down one.\n")
	expectReset(t, one, "")
	roundTrip(t, two, "still")
	rig.Contains(t, r.Proxy("status").OK(), "one    down", "two    connected")
	r.Write("ssm-proxy.yaml", "broken: [")
	rig.Same(t, r.Proxy("down").OK(), "Took down plain, two.\n")
	rig.Same(t, len(r.OpenSessions()), 0)
}

func TestACommandWaitsForWhatItSentThroughATunnelThatWasUp(t *testing.T) {
	r := quick(t, behindSSHD())
	var received atomic.Int64
	sink := listen(t, func(conn net.Conn) {
		time.Sleep(time.Second / 4)
		n, _ := io.Copy(io.Discard, conn)
		received.Add(n)
	})
	serveEcho(r.Instance)
	up := upDetached(r, fmt.Sprintf(`
  sink: {target: bastion, port: 0, to: %s, via: ssh}
  ssh: {target: bastion, port: 0, to: %s, via: ssh}
  ssm: {target: bastion, port: 0, to: 9}
  echo: {target: bastion, port: 0, to: 7}`, portOf(sink), portOf(closedPort(t))))
	send := func(name string, size int) rig.Result {
		return r.Proxy("up", name, "--", "bash", "-c",
			fmt.Sprintf("head -c %d /dev/zero >/dev/tcp/127.0.0.1/$SSM_PROXY_PORT; true", size)).Run()
	}
	wantStatus(t, send("sink", 3<<20), 0)
	r.Proxy("down", "sink").OK()
	rig.Await(t, "all of the upload", func() bool { return received.Load() == 3<<20 })
	wantStatus(t, send("ssh", 100), 1)
	wantStatus(t, send("ssm", 100), 1)

	// Another client's connection is neither waited for nor cut.
	command := r.Proxy("up", "echo", "--", "sh", "-c", "echo started; until [ -e go ]; do sleep 0.05; done").Start()
	command.Out.Await(t, "started")
	other := awaitDial(t, "tcp", up["echo"].Address)
	roundTrip(t, other, "before")
	r.Write("go", "")
	wantStatus(t, command.Wait(), 0)
	roundTrip(t, other, "after")
}

func TestATunnelIsUpOnceAndFollowsItsFolder(t *testing.T) {
	r := quick(t, behindSSHD())
	port := portOf(closedPort(t))
	file := r.Write("a/ssm-proxy.yaml", "tunnels: {any: {target: bastion, port: 0, to: 7}, "+
		"db: {target: bastion, port: "+port+", to: 7}}")
	t.Cleanup(func() { r.Proxy("down", "-f", file).Run() })
	held := r.Proxy("up", "-f", file, "db", "--", r.Proxy().Path, "up", "-f", file, "--detach").Run()
	wantStatus(t, held, 1)
	rig.Contains(t, held.Stderr, "port "+port+" is held by the tunnel db", "up --detach")

	first, second := r.Proxy("up", "-f", file, "--detach").Start(), r.Proxy("up", "-f", file, "--detach").Start()
	wantStatus(t, first.Wait(), 0)
	wantStatus(t, second.Wait(), 0)
	must(t, os.Rename(r.Path("a"), r.Path("b")))
	rig.Same(t, r.Proxy("down", "-f", r.Write("c/ssm-proxy.yaml", "")).OK(), "Nothing was up.\n")
	rig.Same(t, r.Proxy("down", "-f", r.Path("b/ssm-proxy.yaml")).OK(), "Took down any, db.\n")
}

func TestUpStartsNothingUnlessEveryTunnelWorks(t *testing.T) {
	r := quick(t, behindSSHD())
	free := closedPort(t)
	good := "tunnels:\n  good: {target: bastion, port: " + portOf(free) + ", to: 7}\n"
	for want, bad := range map[string]string{
		"bad: cannot forward":     "target: absent, port: 0, to: 7",
		"no RDS instance":         "target: bastion, port: 0, to: 'rds:absent', via: ssh",
		"address already in use":  "target: bastion, to: 7, port: " + portOf(listen(t, echo)),
		"line 3: bad: its target": "target: me@bastion, port: 0, to: 7",
	} {
		r.Write("ssm-proxy.yaml", good+"  bad: {"+bad+"}")
		rig.Same(t, r.Proxy("up", "--detach").Fails(want).Stdout, "")
		if _, err := net.Dial("tcp", free); err == nil || len(r.OpenSessions()) > 0 {
			t.Errorf("after %q, a port or a session is open", want)
		}
	}
}

func TestATunnelRecoversButNeverMoves(t *testing.T) {
	t.Parallel()
	r := rig.NewFleet(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "bastion"}, {Name: "bastion", Account: rig.AccountOf("staging")},
	}}).UseQuickClient()
	serveEcho(r.Instance)
	up := upDetached(r, "  db: {target: bastion, port: 0, to: 7}")["db"]
	refused := func(why string) tunnelStatus {
		expectReset(t, awaitDial(t, "tcp", up.Address), "")
		status := tunnelsOf(r)["db"]
		rig.Contains(t, status.State+" "+status.LastError, "failing", why)
		return status
	}

	must(t, os.Remove(r.FleetTokenFile()))
	r.ExpireCredentials()
	rig.Contains(t, refused("SSO").Needs, "ssm-proxy login")
	must(t, r.WriteFleetConfig())
	rig.Same(t, tunnelsOf(r)["db"].State, "idle")

	config := rig.ReadFile(t, r.ConfigFile())
	rig.WriteFile(t, r.ConfigFile(), strings.ReplaceAll(config, sandbox.Account, rig.AccountOf("staging")))
	r.ExpireCredentials()
	refused("would now lead to " + rig.AccountOf("staging"))
	rig.WriteFile(t, r.ConfigFile(), config)
	r.ExpireCredentials()

	successor, err := r.AddInstance(sandbox.InstanceSpec{Name: "bastion"})
	must(t, err)
	serveEcho(successor)
	r.Instance.SetState(sandbox.Terminated)
	converse(t, up.Address)
	rig.Same(t, tunnelsOf(r)["db"].Machine, successor.ID())

	// What a killed process leaves is no obstacle.
	must(t, syscall.Kill(up.PID, syscall.SIGKILL))
	r.OpenSessions()[0].Close("")
	rig.Await(t, "its end", func() bool { return !r.Running("ssm-proxy") })
	rig.Same(t, tunnelsOf(r)["db"].State, "down")
	r.Proxy("up", "--detach").OK()
	converse(t, tunnelsOf(r)["db"].Address)
}
