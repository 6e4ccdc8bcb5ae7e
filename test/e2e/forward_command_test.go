package e2e

import (
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// forwardFor runs a bash script, which can open connections by itself, with a forward to port 7.
func forwardFor(r *rig.Rig, script string, flags ...string) *rig.Command {
	arguments := append([]string{"forward", r.Instance.ID(), "-L", "0:7"}, flags...)
	return r.Proxy(append(arguments, "--", "bash", "-c", script)...)
}

const openForward = "exec 3<>/dev/tcp/127.0.0.1/$SSM_PROXY_PORT; "

func TestForwardLeavesACommandItsStreamsAndStatus(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	serveEcho(r.Instance)
	r.Instance.Serve(8, func(conn net.Conn) { _, _ = io.WriteString(conn, "second\n") })
	script := openForward + `cat >&3; head -1 <&3; cat </dev/tcp/127.0.0.1/$SSM_PROXY_PORT_2
		echo $((SSM_PROXY_PORT - SSM_PROXY_PORT_1)) ${SSM_PROXY_PORT_3-unset}; exit 7`
	// With so long a reply wait, the test would time out if the answered connection were waited for.
	result := forwardFor(r, script, "-L", "0:8", "--reply-wait", "1h").With("SSM_PROXY_PORT_3=1").Input("first\n").Run()
	rig.Same(t, result.Stdout, "first\nsecond\n0 unset\n")
	rig.Lacks(t, result.Stderr, "ssm-proxy:")
	wantStatus(t, result, 7)
	wantStatus(t, forwardFor(r, "kill -KILL $$").Run(), 128+9)
}

func TestForwardDeliversWhatACommandSentBeforeItExited(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	sent := rig.Noise(200 << 10)
	received := make(chan string, 1)
	r.Instance.Serve(7, func(conn net.Conn) {
		got, _ := io.ReadAll(io.LimitReader(conn, int64(len(sent))))
		received <- string(got)
	})
	wantStatus(t, forwardFor(r, openForward+"cat >&3").Input(sent).Run(), 0)
	rig.Await(t, "the upload", func() bool { return len(received) == 1 })
	rig.Same(t, <-received, sent)
}

func TestForwardFailsIfTheSessionEndsBeforeDelivery(t *testing.T) {
	r := parallel(t, sandbox.Options{Channel: channel.Options{SendBuffer: -1}})
	r.Instance.Serve(7, func(net.Conn) { <-t.Context().Done() })
	command := forwardFor(r, openForward+"cat >&3; echo sent").Input(rig.Noise(200 << 10)).Start()
	command.Out.Await(t, "sent")
	rig.Await(t, "the upload", func() bool { return r.Sessions()[0].Stats().Up.Bytes > 200<<10 })
	r.Sessions()[0].Close("the administrator said so")
	wantStatus(t, command.Wait(), 1)
	rig.Contains(t, command.Err.String(), "the administrator said so", "may not have reached the server")
}

func TestForwardResetsAConnectionThatACommandLeftBehind(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	serveEcho(r.Instance)
	result := forwardFor(r, openForward+"(cat <&3 || echo reset) &").Run()
	wantStatus(t, result, 0)
	rig.Same(t, result.Stdout, "reset\n")
}

func TestForwardPassesSignalsOnAndKeepsTheTunnel(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	serveEcho(r.Instance)
	script := `bye() { ` + openForward + `echo bye >&3; head -1 <&3; exit 3; }
		trap bye INT TERM HUP; echo ready; while :; do sleep 0.05; done`
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		command := forwardFor(r, script).Start()
		command.Out.Await(t, "ready")
		command.Signal(signal)
		wantStatus(t, command.Wait(), 3)
		rig.Same(t, command.Out.String(), "ready\nbye\n")
	}

	var screen rig.Output
	command := forwardFor(r, script)
	keyboard := command.StartOnTerminal(&screen)
	command.Out.Await(t, "ready")
	_, _ = io.WriteString(keyboard, "\x03")
	wantStatus(t, command.Wait(), 3)
	rig.Same(t, command.Out.String(), "ready\nbye\n")
}

func TestForwardSaysWhatStandsInACommandsWay(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	forward := func(rest ...string) *rig.Command {
		return r.Proxy(append([]string{"forward", r.Instance.ID(), "-L", "0:7"}, rest...)...)
	}
	wantStatus(t, forward("--", "no-such-program").Fails(`cannot run "no-such-program"`), 127)
	wantStatus(t, forward("--", r.Write("plain", "")).Fails("permission denied"), 126)
	forward("--").Fails("no command after --")
	forward("true").Fails(`unexpected argument "true"`)
	if len(r.Sessions()) != 0 {
		t.Error("a session was started for nothing")
	}

	rig.Contains(t, forwardFor(r, openForward+"cat <&3").Run().Stderr, "warning: ", "closed a connection")
	r.Instance.SetConnected(false)
	rig.Same(t, forward("--", "echo", "ran").Fails("cannot forward to").Stdout, "")
}

func TestForwardsToAnyMatchShareOneMachine(t *testing.T) {
	web := sandbox.InstanceSpec{Name: "web"}
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{web, web, web, web, web}})
	for _, instance := range r.Instances() {
		instance.Serve(7, func(conn net.Conn) { _, _ = fmt.Fprintln(conn, instance.ID()) })
	}
	result := r.Proxy("forward", "--any", "web", "-L", "0:7", "-L", "0:7", "-L", "0:7", "--", "bash", "-c",
		`for port in $SSM_PROXY_PORT_{1,2,3}; do cat </dev/tcp/127.0.0.1/$port; done`).Run()
	wantStatus(t, result, 0)
	first, _, _ := strings.Cut(result.Stdout, "\n")
	rig.Same(t, result.Stdout, strings.Repeat(first+"\n", 3))
}

func TestPluginListensWhereItIsTold(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	serveEcho(r.Instance)
	plugin := usePlugin(r)
	// Holding the port on 127.0.0.1 shows that the plugin does not want it there.
	port := portOf(listen(t, func(net.Conn) {}))
	command := callPlugin(r, plugin, sandbox.ForwardDocument, "portNumber=7", "localPortNumber="+port).
		With("SSM_PROXY_BIND=127.0.0.2").Start()
	roundTrip(t, awaitDial(t, "tcp", "127.0.0.2:"+port), "hello")
	command.Signal(syscall.SIGTERM)
	command.OK()
	callPlugin(r, plugin, sandbox.ForwardDocument).With("SSM_PROXY_BIND=127.0.0.1:80").Fails("SSM_PROXY_BIND")
}
