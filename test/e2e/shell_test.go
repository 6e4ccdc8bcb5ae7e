package e2e

import (
	"io"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func wantStatus(t *testing.T, result rig.Result, want int) {
	t.Helper()
	if result.Code != want {
		t.Errorf("the exit status is %d, not %d\nstderr: %s\nstdout: %.2000s",
			result.Code, want, result.Stderr, result.Stdout)
	}
}

func TestShellServesATerminal(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]sandbox.KMSMode{"plain": sandbox.NoKMS, "encrypted": sandbox.KMSWithChallenge} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t, sandbox.Options{KMS: mode, Instances: []sandbox.InstanceSpec{{Name: "web"}}})
			var screen rig.Output
			command := r.Proxy("shell", "web")
			command.Stdout = nil
			keyboard := command.StartOnTerminal(&screen)
			screen.Await(t, "$ ")
			rig.Await(t, "a raw terminal", func() bool { return terminalMode(t, keyboard).Lflag&unix.ICANON == 0 })

			if err := pty.Setsize(keyboard, &pty.Winsize{Rows: 31, Cols: 97}); err != nil {
				t.Fatal(err)
			}
			rig.Await(t, "the new size", func() bool { return r.Sessions()[0].Stats().Size.Cols == 97 })
			_, _ = io.WriteString(keyboard, "sh -c 'stty size; exec sleep 600'\r")
			screen.Await(t, "31 97")
			_, _ = io.WriteString(keyboard, "\x03")
			screen.Await(t, "^C")
			_, _ = io.WriteString(keyboard, "echo $((6*7))x; exit\r")
			command.OK()
			screen.Await(t, "42x")
			if terminalMode(t, keyboard).Lflag&unix.ICANON == 0 {
				t.Error("the terminal was left raw")
			}
		})
	}
}

func TestShellSaysWhyItWasCutShort(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	for want, end := range map[string]func(*rig.Command){
		"a signal ended":        func(c *rig.Command) { c.Signal(syscall.SIGTERM) },
		"not been told to exit": func(*rig.Command) { r.OpenSessions()[0].Close("") },
		"idle too long":         func(*rig.Command) { r.OpenSessions()[0].Close("idle too long") },
	} {
		command := r.Proxy("shell", r.Instance.ID())
		command.StartPiped()
		command.Out.Await(t, "$ ")
		end(command)
		command.Fails(want)
		rig.Await(t, "the session's end", func() bool { return len(r.OpenSessions()) == 0 })
	}
}

func TestShellRunsADocument(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	result := r.Proxy("shell", r.Instance.ID(), "--document", sandbox.NonInteractiveCommandDocument,
		"--parameter", `command=sh -c "echo a=b,c; echo err >&2; exit 5"`).Run()
	rig.Same(t, result.Stdout, "a=b,c\n")
	rig.Same(t, result.Stderr, "err\n")
	wantStatus(t, result, 5)

	r.Proxy("shell", r.Instance.ID(), "--document", sandbox.SSHDocument).Fails("is for a port")
	r.Proxy("shell", r.Instance.ID(), "--parameter", "command").Fails("NAME=VALUE")
	r.Proxy("shell", r.Login).Fails("Session Manager chooses the user")
	r.Proxy("shell", "absent").Fails("cannot open a shell on absent")
}

func TestShellNamesTheMissingKMSPermission(t *testing.T) {
	r := parallel(t, sandbox.Options{KMS: sandbox.KMSWithChallenge})
	r.Deny("kms:GenerateDataKey")
	r.Proxy("shell", r.Instance.ID()).Fails("kms:GenerateDataKey")
}
