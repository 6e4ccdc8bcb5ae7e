package e2e

import (
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func awaitKeyRetired(r *rig.Rig) {
	r.T.Helper()
	rig.Await(r.T, "the proxies to exit", func() bool { return !r.Running("ssm-proxy") })
	if rig.Exists(r.Identity) || rig.Exists(r.Identity+".pub") {
		r.T.Error("a key is left in place")
	}
}

func TestFiftyLoginsAtOnceFromNothing(t *testing.T) {
	r := rig.New(t, sandbox.Options{}).UseQuickClient()
	atOnce(50, func(int) { logIn(r) })
	awaitKeyRetired(r)
}

func TestOverlappingLoginsAcrossKeyRotations(t *testing.T) {
	r := quick(t, sandbox.Options{})
	const bursts, loops, loginsPerLoop = 10, 2, 10
	for range bursts {
		atOnce(loops, func(int) {
			for range loginsPerLoop {
				logIn(r)
			}
		})
		awaitKeyRetired(r)
		longAgo := time.Now().Add(-61 * time.Second)
		if err := os.Chtimes(r.Identity+".retired", longAgo, longAgo); err != nil {
			t.Fatal(err)
		}
	}
	keys := map[string]bool{}
	for _, push := range r.Calls(sandbox.SendSSHPublicKey) {
		keys[push.PublicKey] = true
	}
	if len(keys) != bursts {
		t.Errorf("%d keys for %d bursts", len(keys), bursts)
	}

	withOldKey := func() rig.Result {
		return r.SSH("-i", r.Identity+".retired", r.Login, "true").With("SSM_PROXY_KEY_DELIVERY=none").Run()
	}
	if got := withOldKey(); got.Code != 0 {
		t.Errorf("the last key should still work: %+v", got)
	}
	if err := r.AdvanceClock(61 * time.Second); err != nil {
		t.Fatal(err)
	}
	rig.Contains(t, withOldKey().Stderr, "Permission denied")
}

// internal/login shows on fake time that a prompt which outlasts the key brings a second push.
func TestALoginHeldUpByAHostKeyPrompt(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	var screen rig.Output
	ssh := r.SSH("-o", "BatchMode=no", "-o", "UserKnownHostsFile="+r.Path("empty"), "-o", "KnownHostsCommand=none",
		"-o", "StrictHostKeyChecking=ask", r.Login, "echo in")
	keyboard := ssh.StartOnTerminal(&screen)
	screen.Await(t, "Are you sure")
	_, _ = io.WriteString(keyboard, "yes\n")
	if got := ssh.Wait(); got.Code != 0 || got.Stdout != "in\n" {
		t.Errorf("got %+v", got)
	}
}

func TestThePushRunsBesideTheSessionAndHoldsOnlyTheClient(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	r.Inject(sandbox.SendSSHPublicKey, sandbox.Fault{Hang: true})
	var keysAtFirstByte atomic.Int32
	r.Instance.Serve(22, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "SSH-2.0-server\r\n")
		_, _ = conn.Read(make([]byte, 1))
		keysAtFirstByte.Store(int32(len(r.Instance.PushedKeys(sandbox.DefaultUser))))
	})
	proxy := r.Proxy("connect", r.Login)
	_, _ = io.WriteString(proxy.StartPiped(), "SSH-2.0-client\r\n")
	proxy.Out.Await(t, "SSH-2.0-server")
	rig.Await(t, "the push", func() bool { return len(r.Calls(sandbox.SendSSHPublicKey)) == 1 })
	r.Inject(sandbox.SendSSHPublicKey, sandbox.Fault{Delay: 200 * time.Millisecond})
	proxy.Wait()
	if keysAtFirstByte.Load() != 1 {
		t.Error("the client's bytes overtook the push")
	}
}

func ownKey(r *rig.Rig, name, keyType string) string {
	r.Command("ssh-keygen", "-q", "-N", "", "-t", keyType, "-f", r.Path(name)).OK()
	return r.Path(name)
}

// quietly hides the note that ssh prints for each listed key that does not exist.
const quietly = "-oLogLevel=ERROR"

func TestKeyOptions(t *testing.T) {
	t.Parallel()
	t.Run("the user's own key", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		key := ownKey(r, "id_ed25519", "ed25519")
		r.SSH(quietly, r.Login, "true").With("SSM_PROXY_PUBLIC_KEY=" + key + ".pub").OK()
		if rig.Exists(r.Path("ssm-proxy")) {
			t.Error("an ephemeral key was made")
		}
	})
	t.Run("a key as PuTTY exports it", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		exported := r.Command("ssh-keygen", "-e", "-f", ownKey(r, "id_ed25519", "ed25519")).OK()
		exported = strings.Replace(exported, "Comment:", "x-note: one\\\nmore\nComment:", 1)
		r.Setenv("SSM_PROXY_PUBLIC_KEY", r.Write("putty", strings.ReplaceAll(exported, "\n", "\r\n")))
		r.SSH(quietly, r.Login, "true").OK()
	})
	t.Run("rsa of 3072 bits", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		got := r.SSH(r.Login, "true").With("SSM_PROXY_PUBLIC_KEY=" + ownKey(r, "id_rsa", "rsa")).Run()
		rig.Contains(t, got.Stderr, "2048 or 4096 bits, not 3072")
	})
	t.Run("another delivery straight after one that the host ignored", func(t *testing.T) {
		r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{NoInstanceConnect: true}}})
		rig.Contains(t, r.SSH(r.Login, "true").Run().Stderr, "Permission denied")
		r.SSH(r.Login, "true").With("SSM_PROXY_KEY_DELIVERY=run-command").OK()
	})
	t.Run("rsa", func(t *testing.T) {
		r := parallel(t, sandbox.Options{
			Instances: []sandbox.InstanceSpec{{SSHDConfig: []string{"PubkeyAcceptedAlgorithms rsa-sha2-512"}}},
		})
		r.SSH(quietly, r.Login, "true").With("SSM_PROXY_KEY_TYPE=rsa", "SSM_PROXY_IDENTITY="+r.Identity+"-rsa").OK()
	})
	t.Run("a key that is not ours stays", func(t *testing.T) {
		r := parallel(t, sandbox.Options{})
		key := ownKey(r, "id_ed25519", "ed25519")
		before := rig.ReadFile(t, key)
		r.SSH(quietly, r.Login, "true").With("SSM_PROXY_IDENTITY=" + key).OK()
		awaitKeyRetired(r)
		rig.Same(t, rig.ReadFile(t, key), before)
	})

	standingKey := func(t *testing.T) *rig.Rig {
		r := parallel(t, sandbox.Options{})
		rig.WriteFile(t, r.RemotePath(".ssh/authorized_keys"), rig.ReadFile(t, ownKey(r, "id_ecdsa", "ecdsa")+".pub"))
		return r
	}
	t.Run("no delivery", func(t *testing.T) {
		r := standingKey(t)
		r.SSH(quietly, r.Login, "true").With("SSM_PROXY_KEY_DELIVERY=none").OK()
		if len(r.Calls(sandbox.SendSSHPublicKey)) > 0 || rig.Exists(r.Path("ssm-proxy")) {
			t.Error("a key was made or pushed")
		}
	})
	t.Run("a refused push is one warning", func(t *testing.T) {
		r := standingKey(t)
		r.Deny("ec2-instance-connect:SendSSHPublicKey")
		got := r.SSH(quietly, r.Login, "true").Run()
		if got.Code != 0 || strings.Count(got.Stderr, "ssm-proxy: ") != 1 || len(r.Calls(sandbox.SendSSHPublicKey)) != 1 {
			t.Errorf("got %+v", got)
		}
		rig.Contains(t, got.Stderr, "warning", "ec2-instance-connect:SendSSHPublicKey")
	})
}
