package gateway

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

// connectWith connects as ann with a client's own settings.
func (f *fixture) connectWith(config ssh.ClientConfig) (*ssh.Client, error) {
	config.User = webRoute
	config.Auth = []ssh.AuthMethod{ssh.PublicKeys(f.ann)}
	config.HostKeyCallback = ssh.InsecureIgnoreHostKey()
	conn, channels, requests, err := ssh.NewClientConn(f.socket(), "server", &config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(conn, channels, requests), nil
}

func TestKeepAlivesReachTheInstance(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		f.startCat(client)
		time.Sleep(4 * keepAliveCheckInterval)
		equal(t, "keep-alives of a silent client", f.aws.calls().keepAlives, 0)

		for _, name := range []string{"keepalive@openssh.com", "keepalive@lag.net"} {
			_, _, err := client.SendRequest(name, name == "keepalive@openssh.com", nil)
			must(t, err)
		}
		equal(t, "keep-alives", f.aws.calls().keepAlives, 2)

		// Like PuTTY's "ignore" message, this is traffic that is not relayed.
		time.Sleep(2 * keepAliveCheckInterval)
		_, _, err := client.SendRequest("nothing@example.test", false, nil)
		must(t, err)
		time.Sleep(4 * keepAliveCheckInterval)
		equal(t, "keep-alives", f.aws.calls().keepAlives, 3)
	})
}

func TestTheCauseOfAnEndReachesTheClientAndTheAuditLog(t *testing.T) {
	for cause, end := range map[string]func(*fixture){
		reasonNoLongerAllowed:   func(f *fixture) { f.reload(strings.Replace(baseRules, "[ann]", "[bob]", 1)) },
		errShuttingDown.Error(): func(f *fixture) { f.drain(f.t.Context()) },
		reasonInstanceHungUp:    func(f *fixture) { _ = f.aws.calls().streams[0].far.Close() },
		"lost the instance: ":   func(f *fixture) { _ = f.aws.calls().streams[0].far.Reset() },
	} {
		t.Run(cause, func(t *testing.T) {
			run(t, baseRules, func(t *testing.T, f *fixture) {
				client := f.connect(webRoute, f.ann)
				session := f.session(client)
				var stderr strings.Builder
				session.Stderr = &stderr
				_, err := session.StdinPipe()
				must(t, err)
				must(t, session.Start("cat"))
				end(f)
				if _, missing := errors.AsType[*ssh.ExitMissingError](session.Wait()); !missing {
					t.Error("the command seems to have ended by itself")
				}
				// Like ssh, the client leaves as soon as its session has ended.
				_ = client.Close()

				contains(t, stderr.String(), "ssm-gatewayd: "+cause)
				equal(t, "lines", strings.Count(stderr.String(), "\n"), 1)
				closes := f.events(audit.Close)
				equal(t, "closes", len(closes), 2)
				for _, event := range closes {
					contains(t, event.Reason, cause)
				}
			})
		})
	}
}

func TestAClientThatReadsNothingCannotPutTheEndOff(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		session := f.session(client)
		_, err := session.StdoutPipe()
		must(t, err)
		session.Stdin = strings.NewReader(strings.Repeat("x", 3<<20))
		must(t, session.Start("cat"))
		time.Sleep(time.Second)
		f.reload(strings.Replace(baseRules, "[ann]", "[bob]", 1))
		time.Sleep(lastWriteTimeout)
		equal(t, "connected", isConnected(client), false)
	})
}

func TestASessionEndsWhenItsReaderHasGoneAndLeftNoRoom(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		session := f.session(f.connect(webRoute, f.ann))
		_, err := session.StdoutPipe()
		must(t, err)
		// This is more than the client's window, and less than that and the gateway's together.
		session.Stdin = strings.NewReader(strings.Repeat("x", 2<<20+100))
		must(t, session.Start("cat"))
		time.Sleep(time.Minute)
		f.wantMetric("channels 1")
		_, err = session.SendRequest("eow@openssh.com", false, nil)
		must(t, err)
		must(t, session.Wait())
	})
}

func TestAHandshakeWithNothingInCommonIsAudited(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		_, err := f.connectWith(ssh.ClientConfig{Config: ssh.Config{Ciphers: []string{ssh.InsecureCipherAES128CBC}}})
		equal(t, "refused", err != nil, true)
		contains(t, f.last(audit.Denial).Reason, "no common algorithm")
		contains(t, f.last(audit.Denial).Reason, "aes128-cbc")
	})
}

func TestAnAgentWithNoGrantIsDeclinedAndTheCommandsRun(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		for range userDenialBurst + 100 {
			session := f.session(client)
			granted, err := session.SendRequest("auth-agent-req@openssh.com", true, nil)
			must(t, err)
			equal(t, "granted", granted, false)
			must(t, session.Run("echo hello"))
			time.Sleep(time.Millisecond)
		}
		equal(t, "denials", len(f.events(audit.Denial)), 1)
	})
}

func TestUnixSocketsNeedAGrant(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		_, err := client.Dial("unix", "/run/a.sock")
		wantRejection(t, err, ssh.Prohibited, "forwarding to a Unix socket is not granted")
		equal(t, "socket", f.last(audit.Denial).Socket, "/run/a.sock")
		_, err = client.ListenUnix("/run/b.sock")
		equal(t, "refused", err != nil, true)
		equal(t, "socket", f.last(audit.Denial).Socket, "/run/b.sock")
	})
}

func TestABannerIsShownOnceAndNotToALibrary(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		f.aws.banner = "Keep out\n"
		wantWorks(t, f.connect(webRoute, f.ann))
		client, err := f.connectWith(ssh.ClientConfig{ClientVersion: "SSH-2.0-OpenSSH_9.2"})
		must(t, err)
		equal(t, "result", execute(client, "echo hello", ""), result{stdout: "hello", stderr: "Keep out\n"})
		wantWorks(t, client)
	})
}

func TestAClientThatOpensNothingStaysOnlyIfItsLoginWorks(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		allowed := f.connect(webRoute, f.ann)
		forbidden := f.connect("ec2-user+db-1", f.ann)
		time.Sleep(unaskedLoginDelay + failedLoginGrace)
		equal(t, "the allowed one is connected", isConnected(allowed), true)
		equal(t, "the forbidden one is connected", isConnected(forbidden), false)
		contains(t, f.last(audit.Close).Reason, "denied")
	})
}

// The SSH library sees to this, by not checking the same host key again at a new key exchange.
func TestALoginOutlastsItsHostCertificateAndARekey(t *testing.T) {
	authority := newSigner()
	run(t, fmt.Sprintf("%shost_cas: [%q]", baseRules, keyText(authority)), func(t *testing.T, f *fixture) {
		certificate := &ssh.Certificate{
			Key: f.aws.hostKey.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{webID},
			ValidBefore: uint64(time.Now().Add(time.Minute).Unix()),
		}
		must(t, certificate.SignCert(rand.Reader, authority))
		certified, err := ssh.NewCertSigner(certificate, f.aws.hostKey)
		must(t, err)
		f.aws.hostKey = certified
		f.aws.algorithms.RekeyThreshold = 16 << 10
		client := f.connect(webRoute, f.ann)
		wantWorks(t, client)

		time.Sleep(2 * time.Minute)
		input := strings.Repeat("x", 100<<10)
		equal(t, "bytes", len(execute(client, "cat", input).stdout), len(input))
		wantWorks(t, client)
		contains(t, execute(f.connect(webRoute, f.ann), "echo hello", "").stderr, "expired")
	})
}

func TestARefusedSubsystemLeavesRoomForACommand(t *testing.T) {
	run(t, withLogin("record: true"), func(t *testing.T, f *fixture) {
		session := f.session(f.connect(webRoute, f.ann))
		equal(t, "refused", session.RequestSubsystem("sftp") != nil, true)
		equal(t, "reason", f.last(audit.Close).Reason, reasonInstanceRefused)
		must(t, session.Run("echo hello"))
		equal(t, "recorded", f.last(audit.Channel).Recording != "", true)
	})
}

func TestAnExpiredCertificateIsAuditedByName(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		genuine := f.certify("ann")
		f.ca = newSigner()
		foreign := f.certify("ann")
		time.Sleep(time.Hour)
		for user, certificate := range map[string]ssh.Signer{"ann": genuine, "": foreign} {
			_, err := f.tryConnect(webRoute, certificate)
			equal(t, "refused", err != nil, true)
			equal(t, "user", f.last(audit.Denial).User, user)
			equal(t, "certificate", f.last(audit.Denial).CertificateID, "laptop")
		}
	})
}

func TestALongCommandRunsWholeAndIsRepeatedInPart(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		command := "echo " + strings.Repeat("<", 100_000)
		equal(t, "output", len(execute(f.connect(webRoute, f.ann), command, "").stdout), 100_000)
		event := f.last(audit.Close)
		equal(t, "command", event.Command, command[:maxAuditedCommand])
		equal(t, "bytes", event.CommandBytes, len(command))
		equal(t, "digest", event.CommandSHA256, fmt.Sprintf("%x", sha256.Sum256([]byte(command))))
	})
}

func TestAFailedSecondPushIsAudited(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		tunnel := f.tunnel(f.connect("ec2-user", f.bob), "web-1:22")
		time.Sleep(2 * pushedKeyLife)
		f.aws.pushErr = errors.New("throttled")
		_, err := handshake(tunnel, "ec2-user", f.aws.hostKey, f.bob)
		equal(t, "refused", err != nil, true)
		equal(t, "failures", len(f.events(audit.Failure)), 1)
		contains(t, f.last(audit.Failure).Reason, "no key was pushed: throttled")
	})
}

func TestAFloodOfFilesIsSlowedAndAllAudited(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		// The burst is used up first, so that the test need not write as many lines.
		f.gateway.access.Limits.FileEvents("ann").AllowN(time.Now(), fileEventBurst)
		const (
			greeting = "\x00\x00\x00\x05\x01\x00\x00\x00\x03"
			removal  = "\x00\x00\x00\x0a\x0d\x00\x00\x00\x01\x00\x00\x00\x01a"
		)
		began := time.Now()
		execute(f.connect(webRoute, f.ann), "sftp-server", greeting+strings.Repeat(removal, 3000))
		equal(t, "events", len(f.events(audit.File)), 3000)
		// About a thousand wait for an answer, and are written only at the end.
		took := time.Since(began)
		if took < 1500*time.Second/fileEventsPerSecond {
			t.Errorf("it took only %v", took)
		}
	})
}
