//go:build linux

package windows

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

var web = sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}}}

const loginByName = sandbox.DefaultUser + "@web.ssm"

func testKilledProxiesCleanUp(t *testing.T, w *wine) {
	const loops, loginsEach = 4, 5
	l := w.newLaptop(t, sandbox.Options{})
	l.setUp()
	var all sync.WaitGroup
	for range loops {
		all.Go(func() {
			for range loginsEach {
				rig.Same(t, l.ssh("-o", "KexAlgorithms=curve25519-sha256", l.Login, "echo hello").OK(), "hello\n")
			}
		})
	}
	all.Wait()
	l.awaitQuiet()

	terminated := map[string]bool{}
	for _, call := range l.Calls(sandbox.TerminateSession) {
		terminated[call.SessionID] = true
	}
	rig.Same(t, len(terminated), loops*loginsEach)
	if rig.Exists(l.home(".ssh/ssm-proxy/id")) || !rig.Exists(l.home(".ssh/ssm-proxy/id.retired")) {
		t.Error("the key was not retired")
	}
}

func testBytesArriveWhole(t *testing.T, w *wine) {
	l := w.newLaptop(t, sandbox.Options{})
	l.setUp()
	data := "\x1a\r\n\n" + rig.Noise(2<<20)
	rig.Same(t, l.ssh(l.Login, "cat").Input(data).OK(), data)
	rig.Same(t, l.ssh(l.Login, "exit 7").Run().Code, 7)

	l.Instance.Serve(echoPort, echo)
	rig.Same(t, l.proxy("connect", "--reply-wait=700ms", l.Instance.ID(), "7").Input(data[:1000]).OK(), data[:1000])
}

func testAFailureIsExplained(t *testing.T, w *wine) {
	l := w.newLaptop(t, sandbox.Options{})
	l.setUp()
	l.Deny("ssm:StartSession")
	l.proxy("connect", l.Instance.ID()).Fails("ssm:StartSession")
	result := l.ssh(l.Login, "true").Run()
	rig.Same(t, result.Code, 255)
	rig.Contains(t, result.Stderr, "ssm-proxy: cannot connect to "+l.Instance.ID(), "ssm:StartSession")
	rig.Contains(t, rig.ReadFile(t, l.home("AppData/Local/ssm-proxy/ssm-proxy.log")), "ssm:StartSession")
}

// A worker that went on asking would take the next line that the user types from their shell.
func testAWorkerLeavesTheConsoleWithSSH(t *testing.T, w *wine) {
	// With this round trip, the worker still has its session to end when ssh has gone.
	l := w.newLaptop(t, sandbox.Options{RTT: 50 * time.Millisecond})
	rig.WriteFile(t, l.home(".aws/config"), strings.Join([]string{
		"[profile base]",
		"aws_access_key_id = " + sandbox.AccessKeyID,
		"aws_secret_access_key = " + sandbox.SecretAccessKey,
		"[profile work]",
		"source_profile = base",
		"role_arn = " + sandbox.MFARoleARN,
		"mfa_serial = " + sandbox.MFASerial,
	}, "\r\n"))
	l.setUp("--profile", "work")

	// The script keeps the console open after ssh has gone, as a shell does.
	rig.WriteFile(t, l.work("login.cmd"), "@ssh -n "+l.Login+" true\r\n@pause\r\n")
	script := l.run("cmd", "/c", "login.cmd")
	_, screen := onConsole(script)
	screen.Await(t, "MFA code")
	rig.Same(t, l.count("ssm-proxy.exe"), 2)
	l.run("taskkill", "/f", "/im", "ssh.exe").Run()
	rig.Await(t, "the worker to end", func() bool { return l.count("ssm-proxy.exe") == 0 })
	script.Signal(syscall.SIGKILL)

	login := l.ssh("-n", l.Login, "echo $((6*7))x")
	keyboard, screen := onConsole(login)
	screen.Await(t, "MFA code")
	press(t, keyboard, sandbox.MFACode+"\r")
	screen.Await(t, "42x")
	rig.Same(t, login.Wait().Code, 0)
	rig.Await(t, "the worker to end", func() bool { return l.count("ssm-proxy.exe") == 0 })
	rig.Same(t, len(l.Calls(sandbox.TerminateSession)), 1)
	rig.Same(t, rig.Exists(l.home(".ssh/ssm-proxy/id")), false)
}

func testCredentialsFromAScript(t *testing.T, w *wine) {
	l := w.newLaptop(t, sandbox.Options{})
	rig.WriteFile(t, l.work("my helper.cmd"), fmt.Sprintf(`@echo {"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q}`,
		sandbox.AccessKeyID, sandbox.SecretAccessKey))
	rig.WriteFile(t, l.home(".aws/config"), "[default]\r\ncredential_process = \""+profile+"\\work\\my helper.cmd\"\r\n")
	l.Setenv("AWS_ACCESS_KEY_ID", "")
	l.Setenv("AWS_SECRET_ACCESS_KEY", "")
	l.setUp()
	rig.Same(t, l.ssh(l.Login, "cat").Input("not for the helper").OK(), "not for the helper")
}

// Whichever build ran setup, both read the one configuration, and each finds what its own connect dialled.
func testPinsHoldUnderBothBuilds(t *testing.T, w *wine) {
	for _, forSetup := range flavours {
		t.Run(string(forSetup), func(t *testing.T) {
			l := w.newLaptop(t, web)
			l.Instance.SetConsoleOutput("")
			l.useSSH(forSetup)
			l.setUp("--suffix", "prod", "--region", l.Region())
			for _, forLogin := range flavours {
				l.useSSH(forLogin)
				l.proxy("known-hosts", "forget", l.Instance.ID()).Run()
				l.ssh(loginByName, "true").OK()
				rig.Contains(t, l.proxy("known-hosts", "list").OK(), l.Instance.ID(), "first use")

				must(t, l.Instance.ReplaceHostKeys())
				refused := l.ssh("-o", "StrictHostKeyChecking=no", sandbox.DefaultUser+"@web.prod.ssm", "true").Run()
				rig.Same(t, refused.Code, 255)
				rig.Contains(t, refused.Stderr, "known-hosts forget")
			}
		})
	}
}

func testSSHsOwnOptionsDecideOnAKeyThatCannotBePinned(t *testing.T, w *wine) {
	for _, flavour := range flavours {
		t.Run(string(flavour), func(t *testing.T) {
			l := w.newLaptop(t, web)
			l.Instance.SetConsoleOutput("")
			l.useSSH(flavour)
			l.setUp()
			rig.WriteFile(t, l.home("AppData/Local/ssm-proxy/pins"), "")
			refused := l.ssh("-o", "StrictHostKeyChecking no", loginByName, "true").Run()
			rig.Same(t, refused.Code, 255)
			rig.Contains(t, refused.Stderr, "ssh would accept any key")
			rig.Contains(t, l.ssh(loginByName, "true").Run().Stderr, "Host key verification failed")
		})
	}
}
