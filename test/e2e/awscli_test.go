package e2e

import (
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// usePlugin puts us on PATH as the plugin, and takes the official one off it.
func usePlugin(r *rig.Rig) string {
	r.Proxy("setup", "--plugin", r.Path("plugin")).OK()
	r.Setenv("PATH", r.Path("plugin")+":"+rig.BinDir(r.T)+":"+tools.Client.Before("/usr/bin:/bin"))
	return r.Path("plugin/session-manager-plugin")
}

// withEitherPlugin runs a test for us and for AWS's program, which keeps the sandbox honest.
func withEitherPlugin(t *testing.T, options sandbox.Options, test func(t *testing.T, r *rig.Rig, plugin string)) {
	t.Parallel()
	t.Run("ours", func(t *testing.T) {
		r := quick(t, options)
		test(t, r, usePlugin(r))
	})
	t.Run("official", func(t *testing.T) {
		options := options
		// It loses its first bytes on a shorter round trip, and ignores AWS_ENDPOINT_URL.
		options.AllowUnsigned, options.Intercept, options.RTT = true, true, 30*time.Millisecond
		r := quick(t, options)
		r.Setenv("AWS_CA_BUNDLE", r.CAFile())
		t.Cleanup(func() {
			for _, session := range r.OpenSessions() {
				session.Close("")
			}
		})
		test(t, r, tools.Need(t, "session-manager-plugin"))
	})
}

func startSession(r *rig.Rig, arguments ...string) *rig.Command {
	return r.Command("aws", append([]string{"ssm", "start-session", "--target", r.Instance.ID()}, arguments...)...)
}

func terminalMode(t *testing.T, keyboard *os.File) unix.Termios {
	raw, err := keyboard.SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	var mode *unix.Termios
	_ = raw.Control(func(fd uintptr) { mode, err = unix.IoctlGetTermios(int(fd), unix.TCGETS) })
	if err != nil {
		t.Fatal(err)
	}
	return *mode
}

func TestTheCLIOpensAShell(t *testing.T) {
	t.Parallel()
	for name, kms := range map[string]sandbox.KMSMode{"plain": sandbox.NoKMS, "KMS": sandbox.KMSWithChallenge} {
		t.Run(name, func(t *testing.T) {
			withEitherPlugin(t, sandbox.Options{KMS: kms}, func(t *testing.T, r *rig.Rig, _ string) {
				var screen rig.Output
				cli := startSession(r)
				cli.Stdout, cli.Stderr = nil, nil
				keyboard := cli.StartOnTerminal(&screen)
				typeAndAwait := func(keys, want string) {
					_, _ = io.WriteString(keyboard, keys)
					screen.Await(t, want)
				}
				screen.Await(t, "$ ")
				typeAndAwait("echo $((6*7))\r", "42")

				_ = pty.Setsize(keyboard, &pty.Winsize{Rows: 33, Cols: 111})
				rig.Await(t, "the new size", func() bool { return r.Sessions()[0].Stats().Size.Rows == 33 })
				typeAndAwait("stty size\r", "33 111")
				typeAndAwait(`sh -c 'trap "echo caught$((1+1)); exit" INT; echo waiting$((1+1)); read x'`+"\r", "waiting2")
				typeAndAwait("\x03", "caught2")
				typeAndAwait("exit\r", "Exiting session with sessionId: "+r.Sessions()[0].ID())

				if cli.Wait().Code != 0 || terminalMode(t, keyboard).Lflag&unix.ECHO == 0 ||
					r.Sessions()[0].Stats().Encrypted != (kms != sandbox.NoKMS) {
					t.Errorf("exit code %d, %+v, screen %q", cli.Wait().Code, r.Sessions()[0].Stats(), screen.String())
				}
			})
		})
	}
}

func TestTheCLIForwards(t *testing.T) {
	t.Parallel()
	for document, parameters := range map[string]string{
		sandbox.ForwardDocument: "portNumber=7", sandbox.RemoteForwardDocument: "portNumber=5432,host=db.internal",
	} {
		t.Run(document, func(t *testing.T) {
			withEitherPlugin(t, sandbox.Options{}, func(t *testing.T, r *rig.Rig, plugin string) {
				serveEcho(r.Instance)
				r.Instance.ServeHost("db.internal", 5432, echo)
				cli := startSession(r, "--document-name", document, "--parameters", parameters).Start()
				t.Cleanup(func() { cli.SignalGroup(syscall.SIGINT) })
				cli.Out.Await(t, "Waiting for connections...\n")
				port := regexp.MustCompile(`Port (\d+) opened for sessionId ` + r.Sessions()[0].ID() + `\.\n`).
					FindStringSubmatch(cli.Out.String())[1]
				atOnce(5, func(i int) { roundTrip(t, awaitDial(t, "tcp", "127.0.0.1:"+port), rig.Noise(10<<10+i)) })

				r.Instance.Serve(7, nil)
				r.Instance.ServeHost("db.internal", 5432, nil)
				awaitDial(t, "tcp", "127.0.0.1:"+port)
				cli.Out.Await(t, "\nConnection to destination port failed")
				cli.SignalGroup(syscall.SIGINT)
				result := cli.Wait()
				rig.Contains(t, result.Stdout, "\nStarting session with SessionId: ", "\nConnection accepted for session [",
					"Terminate signal received, exiting.\n")
				// AWS's program sends its request to terminate once and exits, so that request can be lost.
				if strings.HasPrefix(plugin, r.Path("plugin")) {
					r.AwaitNoSessions(time.Minute)
				}
				if result.Code != 0 {
					t.Errorf("got %+v", result)
				}
			})
		})
	}
}

func TestTheCLICarriesSSH(t *testing.T) {
	withEitherPlugin(t, sandbox.Options{}, func(t *testing.T, r *rig.Rig, _ string) {
		key := ownKey(r, "standing", "ed25519")
		rig.WriteFile(t, r.RemotePath(".ssh/authorized_keys"), rig.ReadFile(t, key+".pub"))
		data := rig.Noise(200 << 10)
		recipe := safetext.QuoteShell(tools.Need(t, "aws")) +
			" ssm start-session --target %h --document-name " + sandbox.SSHDocument
		result := r.SSH("-i", key, "-o", "ProxyCommand="+recipe,
			r.Login, "cat").Input(data).Run()
		rig.Same(t, result.Stdout, data)
	})
}

func TestTheCLIRunsCommands(t *testing.T) {
	r := quick(t, sandbox.Options{KMS: sandbox.KMSWithChallenge})
	usePlugin(r)
	command := startSession(r, "--document-name", sandbox.InteractiveCommandDocument,
		"--parameters", "command=echo answer-$((6*7))")
	rig.Contains(t, command.OK(), "answer-42")
	task := r.Instance.RunTask("my_cluster", "app")
	rig.Contains(t, r.Command("aws", "ecs", "execute-command", "--cluster", task.Cluster, "--task", task.ID,
		"--interactive", "--command", "echo in-the-task").OK(), "in-the-task")
	if !r.Sessions()[0].Stats().ChallengeAcknowledged {
		t.Error("the challenge was not used")
	}
}
