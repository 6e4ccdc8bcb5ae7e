package e2e

import (
	"encoding/json"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"golang.org/x/sys/unix"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// callPlugin starts a session as an SDK's user would, and prepares the plugin for it.
// Like Packer, it passes something other than the SSM endpoint as the last argument.
func callPlugin(r *rig.Rig, plugin, document string, parameters ...string) *rig.Command {
	input := &ssm.StartSessionInput{Target: new(r.Instance.ID()), Parameters: map[string][]string{}}
	if document != "" {
		input.DocumentName = &document
	}
	for _, parameter := range parameters {
		name, value, _ := strings.Cut(parameter, "=")
		input.Parameters[name] = []string{value}
	}
	started, err := ssm.NewFromConfig(r.AWSConfig()).StartSession(r.T.Context(), input)
	if err != nil {
		r.T.Fatal(err)
	}
	reply, _ := json.Marshal(started)
	request, _ := json.Marshal(input)
	return r.Command(plugin, string(reply), r.Region(), "StartSession", "", string(request), "http://"+refusingPort(r.T))
}

func TestPluginArguments(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	plugin := usePlugin(r)
	start := time.Now()
	rig.Lacks(t, r.Command(plugin, `{"TokenValue":"secret"`, "us-east-1", "StartSession").
		Fails("Cannot perform start session: ").Stderr, "secret")
	if time.Since(start) < time.Second {
		t.Error("it did not pause after a failure")
	}

	serveEcho(r.Instance)
	short := callPlugin(r, plugin, sandbox.SSHDocument, "portNumber=7").Input("\n")
	short.Args = short.Args[:4]
	result := short.Run()
	rig.Same(t, result.Stdout, "\n")
	rig.Contains(t, result.Stderr, "Starting session with SessionId")
	refused := callPlugin(r, plugin, sandbox.SSHDocument, "portNumber=9")
	refused.StartPiped()
	if refused.Wait().Code != 1 {
		t.Errorf("a refused port gave %+v", refused.Wait())
	}
}

func TestPluginWithCredentialsThatAreNotTheCallers(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*rig.Rig){
		"none":            func(r *rig.Rig) { r.Setenv("AWS_ACCESS_KEY_ID", "") },
		"someone else's":  func(r *rig.Rig) { r.Setenv("AWS_SECRET_ACCESS_KEY", "other") },
		"no such profile": func(r *rig.Rig) { r.Setenv("SSM_PROXY_PROFILE", "absent") },
		"never coming":    func(r *rig.Rig) { useProfile(r, "credential_process = exec sleep 8 2>/dev/null") },
	} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t, sandbox.Options{AllowUnsigned: true})
			plugin := usePlugin(r)
			serveEcho(r.Instance)
			spoil(r)
			command := callPlugin(r, plugin, sandbox.UnixForwardDocument, "portNumber=7",
				"localUnixSocket="+r.Path("socket")).Start()
			roundTrip(t, awaitDial(t, "unix", r.Path("socket")), "hello")
			command.Signal(syscall.SIGTERM)
			rig.Contains(t, command.OK(), "Unix socket "+r.Path("socket")+" opened for sessionId", "Exiting session")
			if rig.Exists(r.Path("socket")) {
				t.Error("the socket was left")
			}
		})
	}
}

func TestPluginResumesAndUploadsFast(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"3.3.0.0", "3.0.196.0"} {
		t.Run(agent, func(t *testing.T) {
			r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{AgentVersion: agent}}})
			r.Instance.Serve(22, echo) // only a forward to SSH's port is fast by default
			address := closedPort(t)
			command := callPlugin(r, usePlugin(r), sandbox.ForwardDocument, "portNumber=22",
				"localPortNumber="+portOf(address)).Start()
			conn := awaitDial(t, "tcp", address)
			roundTrip(t, conn, rig.Noise(300<<10))
			session := r.Sessions()[0]
			session.Bye()
			roundTrip(t, conn, "again")
			command.Signal(syscall.SIGINT)
			rig.Contains(t, command.OK(), "Connection accepted for session ")
			if stats := session.Stats(); stats.LargestPayload != 16384 || stats.Resumes != 1 {
				t.Errorf("%+v", stats)
			}
		})
	}
}

func TestPluginExitsWithItsSession(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	command := callPlugin(r, usePlugin(r), sandbox.ForwardDocument).Start()
	command.Out.Await(t, "Waiting for connections")
	session := r.Sessions()[0]
	session.Close("the administrator said so")
	rig.Contains(t, command.OK(), "\n\nSessionId: "+session.ID()+" : the administrator said so\n\n")
}

func TestPluginPassesOnACommandsStreamsAndStatus(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	plugin := usePlugin(r)
	const command = `command=sh -c "sleep 2.5; echo out; echo err >&2; exit 5"`
	result := callPlugin(r, plugin, sandbox.NonInteractiveCommandDocument, command, separate).Run()
	if !strings.Contains(result.Stdout, "\nout\n") || result.Stderr != "err\n" || result.Code != 5 {
		t.Errorf("got %+v", result)
	}
	rig.Contains(t, callPlugin(r, plugin, sandbox.NonInteractiveCommandDocument, "command=echo merged",
		"separateOutputStream=false").OK(), "merged\n")
	rig.Contains(t, callPlugin(r, plugin, sandbox.InteractiveCommandDocument, "command=true").OK(), "Exiting session")
}

func TestPluginRestoresTheTerminalOnEveryExit(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Rig, *rig.Command, io.Writer){
		"SIGTERM":       func(_ *rig.Rig, c *rig.Command, _ io.Writer) { c.Signal(syscall.SIGTERM) },
		"SIGHUP":        func(_ *rig.Rig, c *rig.Command, _ io.Writer) { c.Signal(syscall.SIGHUP) },
		"closed by AWS": func(r *rig.Rig, _ *rig.Command, _ io.Writer) { r.Sessions()[0].Close("timed out") },
		"escape": func(r *rig.Rig, _ *rig.Command, keyboard io.Writer) {
			r.Sessions()[0].BlackHole()
			_, _ = io.WriteString(keyboard, "\r~.")
		},
		"failed resume": func(r *rig.Rig, _ *rig.Command, _ io.Writer) {
			r.Deny("ssm:ResumeSession")
			r.Sessions()[0].Reset()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t, sandbox.Options{})
			var screen rig.Output
			command := callPlugin(r, usePlugin(r), "")
			command.Stdout = nil
			keyboard := command.StartOnTerminal(&screen)
			screen.Await(t, "$ ")
			const cooked = unix.ECHO | unix.ICANON | unix.ISIG
			if terminalMode(t, keyboard).Lflag&cooked != 0 {
				t.Error("the terminal is not raw")
			}
			end(r, command, keyboard)
			command.Wait()
			if terminalMode(t, keyboard).Lflag&cooked != cooked {
				t.Error("the terminal was left raw")
			}
		})
	}
}

// Ansible's aws_ssm connection has a pipe for stdin and a pty for stdout.
func TestACallerLikeAnsiblesSeesTheBytesThatItWaitsFor(t *testing.T) {
	withEitherPlugin(t, sandbox.Options{}, func(t *testing.T, r *rig.Rig, plugin string) {
		var screen rig.Output
		command := callPlugin(r, plugin, "")
		command.Stdout = nil
		stdin, _ := command.StdinPipe()
		command.StartOnTerminal(&screen)

		screen.Await(t, "Starting session with SessionId")
		_, _ = io.WriteString(stdin, "stty -echo\n")
		screen.Await(t, "stty -echo")
		_, _ = io.WriteString(stdin, "PS1='' ; printf '\\n%s%s\\n' MAR KER\n")
		screen.Await(t, "\r\r\nMARKER\r\r\n")
		_, _ = io.WriteString(stdin, "\nexit\n")
		_ = stdin.Close()
		command.OK()
	})
}
