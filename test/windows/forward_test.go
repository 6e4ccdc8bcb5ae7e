//go:build linux

package windows

import (
	"regexp"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func testForward(t *testing.T, w *wine) {
	l := w.newLaptop(t, web)
	l.Instance.Serve(echoPort, echo)
	forward := l.proxy("forward", "web", "-L", "0:7")
	var screen rig.Output
	keyboard := forward.StartOnTerminal(&screen)
	for range 3 {
		roundTrip(t, &forward.Out, regexp.MustCompile(`127\.0\.0\.1:(\d+)\s`))
	}
	_, _ = keyboard.WriteString("\x03")
	forward.OK()
	rig.Same(t, len(l.Calls(sandbox.TerminateSession)), 1)

	rig.Same(t, l.proxy("forward", "web", "-L", "0:7", "--", "cmd", "/c", "exit 3").Run().Code, 3)
}

func testDetachedTunnels(t *testing.T, w *wine) {
	l := w.newLaptop(t, web)
	l.Instance.Serve(echoPort, echo)
	rig.WriteFile(t, l.work("ssm-proxy.yaml"), "\ufefftunnels:\r\n  echo: {target: web, port: 0, to: 7}\r\n")
	up := l.proxy("up", "--detach")
	rig.Contains(t, up.Run().Stdout, "(echo)")
	roundTrip(t, &up.Out, regexp.MustCompile(`127\.0\.0\.1:(\d+)\s`))
	rig.Contains(t, l.proxy("status").OK(), "connected")
	rig.Contains(t, l.proxy("down").OK(), "Took down echo")
	rig.Same(t, len(l.OpenSessions()), 0)
	l.awaitQuiet()
}
