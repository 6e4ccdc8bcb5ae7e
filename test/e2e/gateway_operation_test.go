package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// live is a connection that is kept open, running cat.
type live struct {
	*rig.Command
	rig   *rig.Rig
	stdin io.WriteCloser
}

func keepOpen(g *rig.Gateway, user string, arguments ...string) live {
	l := live{Command: g.As(user, "ssh", append(arguments, "cat")...), rig: g.Rig}
	l.stdin = l.StartPiped()
	l.works("ready")
	return l
}

func (l live) works(text string) {
	l.rig.T.Helper()
	echoes(l.rig, l.Command, l.stdin, text)
}

func TestGatewayReloadEndsOnlyWhatIsNoLongerAllowed(t *testing.T) {
	t.Parallel()
	unrecorded := strings.Replace(team, ", record: true", "", 1)
	for name, test := range map[string]struct{ config, ended string }{
		"key revoked":        {unrecorded + "\nrevoked_keys: [<ops1>]", "ops1"},
		"key removed":        {strings.Replace(unrecorded, "[<dev1>]", "[]", 1), "dev1"},
		"left the group":     {strings.Replace(unrecorded, ", groups: [ops]}", "}", 1), "ops1"},
		"port withdrawn":     {strings.Replace(unrecorded, "[22, 7]", "[7]", 1), "dev1"},
		"account withdrawn":  {strings.Replace(unrecorded, "push_key_for: [ec2-user]", "push_key_for: [ubuntu]", 1), "dev1"},
		"recording required": {team, "ops1"},
		"port moved":         {strings.Replace(unrecorded, "    login:", "    ssh_port: 2222\n    login:", 1), "ops1"},
		"a bad file":         {"revoked_keys: [<ops1>]\nrulez: []", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r, g := gateway(t, unrecorded)
			users := map[string]live{
				"ops1": keepOpen(g, "ops1", webLogin), "dev1": keepOpen(g, "dev1", "-J", "gateway", "ec2-user@web-1"),
			}
			g.Reload(test.config)
			if ended, ok := users[test.ended]; ok {
				delete(users, test.ended)
				ended.Wait()
				rig.Await(t, "its session to end", func() bool { return len(r.OpenSessions()) == 1 })
				g.Out.Await(t, "no longer allows")
			}
			for _, other := range users {
				other.works("still here")
			}
		})
	}
}

func TestGatewayDrainsToADeadline(t *testing.T) {
	r, g := gateway(t, team+"\ndrain_timeout: 5s")
	open := keepOpen(g, "ops1", webLogin)
	if status, _ := g.Get("/readyz"); status != http.StatusOK {
		t.Errorf("readiness is %d", status)
	}
	g.Signal(syscall.SIGTERM)
	g.Err.Await(t, "draining")
	ready, _ := g.Get("/readyz")
	healthy, _ := g.Get("/healthz")
	open.works("while draining")
	result := g.Wait()
	if result.Code != 0 || ready != http.StatusServiceUnavailable || healthy != http.StatusOK ||
		len(r.OpenSessions()) > 0 {
		t.Errorf("exit code %d, ready %d, healthy %d, %d sessions", result.Code, ready, healthy, len(r.OpenSessions()))
	}
}

func TestGatewayStopsWhatItCannotWriteDown(t *testing.T) {
	t.Parallel()
	t.Run("a recording on a full disk", func(t *testing.T) {
		r := parallel(t, teamFleet)
		g := r.NewGateway("gateway", team)
		g.Path, g.Args = tools.Need(t, "dash"), append([]string{"sh", "-c", `ulimit -f 128; exec "$@"`, "sh"}, g.Args...)
		result := g.Serve().As("ops1", "ssh", webLogin, "head -c 1000000 /dev/zero | tr '\\0' x").Run()
		recorded := strings.Count(rig.ReadFile(t, g.Event(audit.Channel, 0).Recording), "x")
		if result.Code == 0 || len(result.Stdout) > recorded {
			t.Errorf("exit code %d; %d bytes shown, %d recorded", result.Code, len(result.Stdout), recorded)
		}
		g.Out.Await(t, "cannot write the recording")
	})
	t.Run("a recording that cannot be made", func(t *testing.T) {
		r, g := gateway(t, team)
		r.Write("gateway/recordings", "a file")
		if result := g.As("ops1", "ssh", webLogin, "touch ran").Run(); result.Code == 0 || rig.Exists(r.RemotePath("ran")) {
			t.Errorf("got %+v", result)
		}
	})
	t.Run("the audit log", func(t *testing.T) {
		r, g := gateway(t, team+"\naudit_log: /dev/full")
		if result := g.As("ops1", "ssh", webLogin, "true").Run(); result.Code == 0 || len(callsForClients(r)) > 0 {
			t.Errorf("got %+v after %+v", result, r.Calls())
		}
	})
}

func TestGatewayFollowsARotatedAuditLog(t *testing.T) {
	log := t.TempDir() + "/logs/audit.jsonl"
	r, g := gateway(t, team+"\naudit_log: "+log)
	if err := os.Rename(log, log+".1"); err != nil {
		t.Fatal(err)
	}
	g.Reload(team + "\naudit_log: " + log)
	output(t, newSession(t, dial(t, g, "x", r.Key("ops1"))), "")
	rig.Contains(t, rig.ReadFile(t, log), `"event":"login"`)
}

func TestGatewayBelievesOnlyListedProxies(t *testing.T) {
	r, g := gateway(t, team+"\ntrusted_proxies: [127.0.0.3]")
	for i, test := range []struct{ sender, source string }{{"127.0.0.3", "192.0.2.7:1"}, {"127.0.0.4", "127.0.0.4:"}} {
		conn := dialFrom(t, test.sender, g.Address)
		_, _ = io.WriteString(conn, "PROXY TCP4 192.0.2.7 192.0.2.8 1 2\r\n")
		if _, _, _, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
			Auth: []ssh.AuthMethod{ssh.PublicKeys(r.Key("ops1"))}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
		}); err != nil {
			t.Fatal(err)
		}
		rig.Contains(t, g.Event(audit.Login, i).Source, test.source)
	}
}

func TestGatewayRollingRestartBehindHAProxy(t *testing.T) {
	r := rig.New(t, teamFleet)
	r.Key("shared")
	front, haproxy := closedPort(t), rig.ReadFile(t, rig.RepoPath("deploy/haproxy/haproxy.cfg"))
	var configs []string
	for _, server := range []string{"10.0.1.10", "10.0.2.10"} {
		address, admin := closedPort(t), closedPort(t)
		haproxy = strings.Replace(haproxy, server+":2222 port 9090", address+" port "+portOf(admin), 1)
		configs = append(configs, team+"\nlisten: "+address+"\nadmin_listen: "+admin+"\nhost_key: "+r.Path("shared")+
			"\ntrusted_proxies: [127.0.0.1]\ndrain_delay: 1s\ndrain_timeout: 1m")
	}
	r.PointAt(front)
	replicas := []*rig.Gateway{r.NewGateway("a", configs[0]).Serve(), r.NewGateway("b", configs[1]).Serve()}
	config := r.Write("haproxy.cfg", strings.Replace(haproxy, "0.0.0.0:2222", front, 1))
	balancer := r.Command("haproxy", "-db", "-f", config).Start()
	_ = awaitDial(t, "tcp", front).Close()

	client := replicas[0]
	arguments := []string{"-b", "127.0.0.9", "-o", "LogLevel=ERROR", webLogin}
	// Each replica gets one of these, since HAProxy picks the least busy.
	open := []live{keepOpen(client, "ops1", arguments...), keepOpen(client, "ops1", arguments...)}
	if !strings.Contains(replicas[0].Out.String(), r.Sessions()[0].ID()) {
		open[0], open[1] = open[1], open[0]
	}
	var logins atomic.Int32
	var restarted atomic.Bool
	atOnce(2, func(worker int) {
		if worker == 0 {
			for limit := time.Now().Add(time.Minute); !restarted.Load() && time.Now().Before(limit); logins.Add(1) {
				client.As("ops1", "ssh", append(arguments, "true")...).OK()
			}
			return
		}
		defer restarted.Store(true)
		for i, old := range replicas {
			name := "ssh/" + string(rune('a'+i))
			old.Signal(syscall.SIGTERM)
			balancer.Err.Await(t, name+" is DOWN")
			before := logins.Load()
			rig.Await(t, "logins during the drain", func() bool { return logins.Load() > before+3 })
			open[i].works("while draining")
			_ = open[i].stdin.Close()
			open[i].OK()
			old.Wait()
			rig.Contains(t, old.Event(audit.Login, 0).Source, "127.0.0.9:")
			r.NewGateway("new", configs[i]).Serve()
			balancer.Err.Await(t, name+" is UP")
		}
	})
}

func TestGatewayDeliversWhatWasSentBeforeAClose(t *testing.T) {
	r := parallel(t, sandbox.Options{
		Instances: teamFleet.Instances, Channel: channel.Options{MaxPayload: 1024, Oversize: channel.CloseOnOversized},
	})
	g := r.NewGateway("gateway", team).Serve()
	received := make(chan []byte, 1)
	r.Instance.Serve(7, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		received <- all
	})
	conn, err := dial(t, g, "x", r.Key("dev1")).Dial("tcp", "web-1:7")
	must(t, err)
	_, err = io.WriteString(conn, rig.Noise(3<<20))
	must(t, err, conn.Close())
	rig.Same(t, string(<-received), rig.Noise(3<<20))
}

func TestGatewayAuditsAPushForAClientThatLeft(t *testing.T) {
	r, g := gateway(t, team)
	r.Inject(sandbox.StartSession, sandbox.Fault{Hang: true})
	client := dial(t, g, "x", r.Key("dev1"))
	go func() { _, _ = client.Dial("tcp", "web-1:22") }()
	rig.Await(t, "the push", func() bool { return len(r.Instance.PushedKeys("ec2-user")) > 0 })
	_ = client.Close()
	if event := g.Event(audit.Failure, 0); event.OSUser != "ec2-user" || event.Instance != r.Instance.ID() {
		t.Errorf("got %+v", event)
	}
}

func TestGatewayHangsUpOnFloodsAndFailedLogins(t *testing.T) {
	r, g := gateway(t, strings.Replace(team, "record: true", "local_forwarding: true", 1))
	flooder := dial(t, g, "x", r.Key("dev1"))
	for range 2000 {
		_, _, _ = flooder.SendRequest("streamlocal-forward@openssh.com", true, nil)
	}
	g.Out.Await(t, "too many denials")
	if len(g.Events(audit.Denial)) > 1500 {
		t.Errorf("%d denials", len(g.Events(audit.Denial)))
	}

	r.Instance.SetConnected(false)
	forwarder := dial(t, g, "ec2-user+web-1", r.Key("ops1"))
	if _, err := forwarder.Dial("tcp", "localhost:80"); err == nil {
		t.Fatal("the forward opened")
	}
	g.Out.Await(t, "the audit log has this as connection")
}

func TestGatewayRecordsSFTPThatHasATerminal(t *testing.T) {
	r, g := gateway(t, team)
	session := newSession(t, dial(t, g, "ec2-user+web-1", r.Key("ops1")))
	must(t, session.RequestPty("xterm", 24, 80, nil), session.RequestSubsystem("sftp"))
	if g.Event(audit.Channel, 0).Recording == "" {
		t.Error("it is not recorded")
	}
}
