package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// outage cuts every websocket and fails the calls about sessions, until a termination has been given up on.
func outage(r *rig.Rig, meanwhile func()) {
	operations := []sandbox.Operation{sandbox.StartSession, sandbox.ResumeSession}
	for _, operation := range operations {
		r.Inject(operation, sandbox.Fault{Code: "InternalServerError", Status: 500})
	}
	r.Inject(sandbox.TerminateSession, sandbox.Fault{Hang: true})
	for _, session := range r.OpenSessions() {
		session.Reset()
	}
	meanwhile()
	rig.Await(r.T, "a termination that fails", func() bool {
		calls := r.Calls(sandbox.TerminateSession)
		return len(calls) > 0 && calls[0].Outcome == sandbox.Abandoned
	})
	for _, operation := range operations {
		r.Clear(operation)
	}
	r.Clear(sandbox.TerminateSession)
}

func TestABondLeavesNoSessionAfterAnOutage(t *testing.T) {
	r, _ := withBond(t, sandbox.Options{})
	r.Setenv("SSM_PROXY_SESSIONS", "1") // A stalled session must go before another can come.
	ssh := r.SSH(r.Login, "cat")
	stdin := ssh.StartPiped()
	echoes(r, ssh, stdin, "before")
	outage(r, func() { _, _ = stdin.Write([]byte("during")) })
	ssh.Out.Await(t, "during")
	_ = stdin.Close()
	ssh.OK()
	r.AwaitNoSessions(20 * time.Second)
}

func TestACopyThatIsInterruptedInAnOutageLeavesNoSession(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	rig.WriteFile(t, r.RemotePath("big"), rig.Noise(16<<20))
	cp := r.Proxy("cp", "--sessions", "1", r.Login+":big", r.Path("big")).Start()
	rig.Await(t, "the download", func() bool {
		return len(r.Sessions()) > 0 && r.Sessions()[0].Stats().Down.Bytes > 100<<10
	})
	outage(r, func() { cp.Signal(syscall.SIGINT) })
	rig.Lacks(t, cp.Wait().Stderr, "cannot end session")
	rig.Same(t, len(r.OpenSessions()), 0)
}
