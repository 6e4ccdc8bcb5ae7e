package e2e

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

func TestStdoutCarriesThePeersBytesAndNothingElse(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	proxy, stdin := connected(r)
	sent := "ready"
	for _, piece := range []string{"\n", "\r", "\x00", "\r\n", rig.Noise(5000)} {
		_, _ = io.WriteString(stdin, piece)
		sent += piece
		proxy.Out.Await(t, sent)
	}
	_ = stdin.Close()
	rig.Same(t, proxy.OK(), sent)
	if rig.Exists(r.StateDir + "/ssm-proxy.log") {
		t.Error("a successful run wrote to the log")
	}
}

func TestARequestOnStdinGetsItsWholeReply(t *testing.T) {
	r := parallel(t, sandbox.Options{
		RTT: 30 * time.Millisecond, Channel: channel.Options{EarlyLoss: 100 * time.Millisecond},
	})
	request, reply := rig.Noise(3<<20), rig.Noise(1<<20)
	r.Instance.Serve(80, func(conn net.Conn) {
		got := make([]byte, len(request))
		if _, err := io.ReadFull(conn, got); err == nil && string(got) == request {
			_, _ = io.WriteString(conn, reply)
		}
	})
	rig.Same(t, r.Proxy("connect", r.Instance.ID(), "80").Input(request).OK(), reply)
}

// terminationLimit tells a session that was ended from one that was abandoned, which
// stays open for good. How soon it ends is measured in test/bench.
const terminationLimit = 20 * time.Second

func TestEveryEndTerminatesTheSession(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT} {
		t.Run(signal.String(), func(t *testing.T) {
			r := parallel(t, sandbox.Options{})
			proxy, _ := connected(r)
			proxy.Signal(signal)
			r.AwaitNoSessions(terminationLimit)
			wantStatus(t, proxy.Wait(), 128+int(signal))
			if rig.Exists(r.Identity) {
				t.Error("the key is still in place")
			}
		})
	}
	t.Run("end of input", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		_, stdin := connected(r)
		_ = stdin.Close()
		r.AwaitNoSessions(terminationLimit)
	})
	t.Run("stdout closed", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		r.Instance.Serve(19, func(conn net.Conn) { _, _ = io.WriteString(conn, rig.Noise(8<<20)) })
		proxy := r.Proxy("connect", r.Instance.ID(), "19")
		proxy.Stdout = nil
		stdout, _ := proxy.StdoutPipe()
		proxy.StartPiped()
		_, _ = stdout.Read(make([]byte, 1))
		_ = stdout.Close()
		r.AwaitNoSessions(terminationLimit)
		proxy.OK()
	})
	t.Run("ssh killed while the network is down", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		ssh := r.SSH(r.Login, "cat")
		stdin := ssh.StartPiped()
		echoes(r, ssh, stdin, "ready")
		r.Sessions()[0].BlackHole()
		_, _ = io.WriteString(stdin, "never acknowledged")
		ssh.Signal(syscall.SIGKILL)
		r.AwaitNoSessions(terminationLimit)
	})
	t.Run("both streams closed while the upload is stuck", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		r.Instance.Serve(9, func(conn net.Conn) { <-t.Context().Done(); _ = conn.Close() })
		proxy := r.Proxy("connect", r.Instance.ID(), "9").Input(rig.Noise(32 << 20))
		proxy.Stdout = nil
		stdout, _ := proxy.StdoutPipe()
		proxy.Start()
		rig.Await(t, "a full window", func() bool {
			return len(r.Sessions()) > 0 && r.Sessions()[0].Stats().Up.Bytes > 256<<10
		})
		_ = stdout.Close()
		r.AwaitNoSessions(terminationLimit)
	})
	t.Run("signal before StartSession has answered", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		r.Inject(sandbox.StartSession, sandbox.Fault{DelayReply: 300 * time.Millisecond})
		proxy := r.Proxy("connect", r.Login)
		proxy.StartPiped()
		rig.Await(t, "the session", func() bool { return len(r.Sessions()) == 1 })
		proxy.Signal(syscall.SIGHUP)
		r.AwaitNoSessions(terminationLimit)
	})
	t.Run("signal during the upgrade", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		r.Inject(sandbox.OpenDataChannel, sandbox.Fault{Hang: true})
		proxy := r.Proxy("connect", r.Login)
		proxy.StartPiped()
		rig.Await(t, "the upgrade", func() bool { return len(r.Calls(sandbox.OpenDataChannel)) == 1 })
		proxy.Signal(syscall.SIGTERM)
		r.AwaitNoSessions(terminationLimit)
	})
	t.Run("TerminateSession denied", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		r.Deny("ssm:TerminateSession")
		proxy, _ := connected(r)
		proxy.Signal(syscall.SIGHUP)
		r.AwaitNoSessions(terminationLimit)
	})
}

func TestADeadAPIHoldsNeitherStderrNorTheProcess(t *testing.T) {
	r := rig.New(t, sandbox.Options{})
	serveEcho(r.Instance)
	r.Inject(sandbox.TerminateSession, sandbox.Fault{Hang: true})
	stderr, writeEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	proxy := r.Proxy("connect", r.Login, echoPort)
	proxy.Stderr = writeEnd
	echoes(r, proxy, proxy.StartPiped(), "ready")
	_ = writeEnd.Close()

	proxy.Signal(syscall.SIGHUP)
	limit := time.After(terminationLimit)
	if said, _ := io.ReadAll(stderr); len(said) > 0 || !r.Running("ssm-proxy") {
		t.Errorf("stderr was held to the end, or said %q", said)
	}
	select {
	case <-proxy.Exited():
	case <-limit:
		t.Error("the proxy is still running")
	}
}

func TestAReadOnlyHomeCostsFeaturesNotTheConnection(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	r.Setenv("SSM_PROXY_STATE_DIR", "")
	r.Setenv("HOME", "")
	r.SSH(r.Login, "true").OK()

	blocked := r.Write("a-file", "") + "/folder" // unwritable even for root
	r.Setenv("SSM_PROXY_STATE_DIR", blocked)
	r.Proxy("cp", r.SSHConfig, r.Login+":").OK()
	proxy, stdin := connected(r, "--identity", blocked+"/id")
	_ = stdin.Close()
	if got := proxy.Wait(); got.Code != 0 {
		t.Errorf("got %+v", got)
	}
	rig.Contains(t, proxy.Err.String(), "warning: no key was pushed", "--identity")
}
