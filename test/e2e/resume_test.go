package e2e

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

func awaitTraffic(r *rig.Rig, bytes int64) *channel.Session {
	r.T.Helper()
	rig.Await(r.T, "the transfer to be under way", func() bool {
		sessions := r.Sessions()
		return len(sessions) > 0 && sessions[0].Stats().Delivered+sessions[0].Stats().Down.Bytes > bytes
	})
	return r.Sessions()[0]
}

func signalProxies(r *rig.Rig, signal syscall.Signal) {
	r.EachProcess("ssm-proxy", func(p process.Process) { _ = p.Signal(signal) })
}

// Package datachannel has the same on fake time.
func TestSSHNoticesOnlyAPause(t *testing.T) {
	t.Parallel()
	for fault, cause := range map[string]func(*rig.Rig, *channel.Session){
		"hourly close": func(_ *rig.Rig, s *channel.Session) { s.Bye() },
		"reset":        func(_ *rig.Rig, s *channel.Session) { s.Reset() },
		"black hole":   func(_ *rig.Rig, s *channel.Session) { s.BlackHole() },
		"stopped and continued": func(r *rig.Rig, s *channel.Session) {
			signalProxies(r, syscall.SIGSTOP)
			rig.Await(r.T, "the proxy to stop", func() (stopped bool) {
				r.EachProcess("ssm-proxy", func(p process.Process) {
					stopped = stopped || strings.Contains(p.Read("status"), "(stopped)")
				})
				return stopped || !r.Running("ssm-proxy") // The transfer may have ended first.
			})
			s.Reset() // as the service gives up on a machine that sleeps
			signalProxies(r, syscall.SIGCONT)
		},
	} {
		for policy, away := range map[string]channel.AwayPolicy{"pause": channel.PauseAgent, "drop": channel.DropFrames} {
			options := sandbox.Options{RTT: 10 * time.Millisecond, Channel: channel.Options{Away: away}}
			t.Run(fault+"/"+policy+"/upload", func(t *testing.T) {
				r := parallel(t, options)
				data := rig.Noise(4 << 20)
				ssh := r.SSH("-o", "Compression=no", r.Login, "cat >stored").Input(data).Start()
				cause(r, awaitTraffic(r, 100<<10))
				ssh.OK()
				rig.Same(t, rig.ReadFile(t, r.RemotePath("stored")), data)
			})
			t.Run(fault+"/"+policy+"/download", func(t *testing.T) {
				r := parallel(t, options)
				data := rig.Noise(250 << 10)
				rig.WriteFile(t, r.RemotePath("stored"), data)
				ssh := r.SSH(r.Login, "cat stored").Start()
				cause(r, awaitTraffic(r, 100<<10))
				rig.Same(t, ssh.OK(), data)
			})
		}
	}
}

func TestSSHOutlastsAFailingAPI(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	ssh := r.SSH(r.Login, "cat")
	stdin := ssh.StartPiped()
	echoes(r, ssh, stdin, "before")
	r.Inject(sandbox.ResumeSession, sandbox.Fault{Code: "InternalServerError", Status: 500, Times: 6})
	r.Sessions()[0].Reset()
	echoes(r, ssh, stdin, "after")
	_ = stdin.Close()
	rig.Same(t, ssh.OK(), "beforeafter")
}

func TestAnOutageIsNotTakenForTheEndOfAReply(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	reply := rig.Noise(1 << 20)
	r.Instance.Serve(80, func(conn net.Conn) {
		_, _ = io.WriteString(conn, reply)
		_, _ = io.Copy(io.Discard, conn)
	})
	r.Inject(sandbox.ResumeSession, sandbox.Fault{Delay: 2 * time.Second})
	proxy := r.Proxy("connect", "--reply-wait=700ms", r.Instance.ID(), "80").Start()
	awaitTraffic(r, 100<<10).Bye()
	rig.Same(t, proxy.OK(), reply)
}

func TestTheShippedKeepAlivesOutwaitAResume(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	configured := r.SSH("-TG", r.Login).OK()
	setting := func(name string) time.Duration {
		value, _ := strconv.Atoi(regexp.MustCompile(name + ` (\d+)`).FindStringSubmatch(configured)[1])
		return time.Duration(value)
	}
	const timeToNotice = 30 * time.Second
	patience := setting("serveraliveinterval") * time.Second * setting("serveralivecountmax")
	if patience < settings.Defaults().ResumeTimeout+2*timeToNotice {
		t.Errorf("ssh gives up after %v", patience)
	}
}

func TestAResumeThatCannotWorkFailsAtOnce(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*rig.Rig){
		"credentials have expired":     func(r *rig.Rig) { r.ExpireCredentials(sandbox.AccessKeyID) },
		"IAM action ssm:ResumeSession": func(r *rig.Rig) { r.Deny("ssm:ResumeSession") },
		"it has ended or timed out": func(r *rig.Rig) {
			r.Inject(sandbox.ResumeSession, sandbox.Fault{Code: "DoesNotExistException"})
		},
		"history says why": func(r *rig.Rig) { r.Inject(sandbox.ResumeSession, sandbox.Fault{Code: "ValidationException"}) },
	} {
		t.Run(want, func(t *testing.T) {
			r := parallel(t, sandbox.Options{})
			proxy, _ := connected(r)
			spoil(r)
			r.Sessions()[0].Bye()
			proxy.Fails(want, "may be incomplete")
			if n := len(r.Calls(sandbox.ResumeSession)); n != 1 {
				t.Errorf("%d attempts", n)
			}
			r.Sessions()[0].Close("") // without credentials or a channel, nobody else can
		})
	}
}

func TestFrameSizeTurnsProbingOff(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	for i, size := range []int{1024, 16384} {
		r.SSH(r.Login, "cat >/dev/null").With(fmt.Sprint("SSM_PROXY_FRAME_SIZE=", size)).Input(rig.Noise(300 << 10)).OK()
		if got := r.Sessions()[i].Stats().LargestPayload; got != size {
			t.Errorf("the largest frame was %d, not %d", got, size)
		}
	}
}
