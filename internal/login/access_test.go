package login

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

var (
	someInstance = target.ByID("i-0123456789abcdef0", target.Scope{})
	errNotUp     = errors.New("the instance is not up")
)

func signer(seed byte) ssh.Signer {
	key, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize)))
	return key
}

// host is an instance whose sshd knows a key for a minute after each push.
type host struct {
	way      keys.Delivery
	began    time.Time
	upAfter  time.Duration // pushes fail until then
	dialTime time.Duration
	deaf     bool // to pushes that succeed

	mu     sync.Mutex
	pushes []time.Duration // since began
	open   int
}

func (h *host) Delivery() keys.Delivery { return h.way }

func (h *host) Push(context.Context, target.Target, string, ssh.PublicKey) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.began) < h.upAfter {
		return errNotUp
	}
	h.pushes = append(h.pushes, time.Since(h.began))
	return nil
}

func (h *host) accepts(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.deaf || len(h.pushes) == 0 || time.Since(h.began)-h.pushes[len(h.pushes)-1] > time.Minute {
		return nil, errors.New("unknown key")
	}
	return nil, nil
}

func (h *host) Dial(context.Context, target.Target, int) (transport.Stream, error) {
	time.Sleep(h.dialTime)
	near, far := memnet.Pipe()
	config := &ssh.ServerConfig{PublicKeyCallback: h.accepts}
	config.AddHostKey(signer(9))
	h.count(1)
	go func() {
		defer h.count(-1)
		if conn, _, _, err := ssh.NewServerConn(far, config); err == nil {
			_ = conn.Wait()
		}
	}()
	return stream{near}, nil
}

func (h *host) count(change int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open += change
}

type stream struct{ net.Conn }

func (stream) Sync() error { return nil }
func (stream) ID() string  { return "id" }
func (s stream) Abort()    { _ = s.Close() }

func (h *host) access() *Access {
	h.began = time.Now()
	check := func(_ context.Context, config *ssh.ClientConfig) error {
		config.HostKeyCallback = ssh.FixedHostKey(signer(9).PublicKey())
		return nil
	}
	return &Access{Transport: h, Pusher: h, HostKeys: func(target.Target, int) HostKeyCheck { return check }}
}

func TestSSHHasAFreshKeyWhateverTheDialTook(t *testing.T) {
	const slow = 68 * time.Second
	for name, test := range map[string]struct {
		host    *host
		booting bool
		pushes  []time.Duration
		err     error
	}{
		"quick":           {host: &host{dialTime: time.Second}, pushes: []time.Duration{0}},
		"throttled":       {host: &host{dialTime: slow}, pushes: []time.Duration{0, slow}},
		"booting":         {host: &host{dialTime: slow, upAfter: slow}, booting: true, pushes: []time.Duration{slow}},
		"the push fails":  {host: &host{upAfter: slow}, err: errNotUp},
		"sshd ignores it": {host: &host{deaf: true}, pushes: []time.Duration{0}, err: ErrDenied},
	} {
		synctest.Test(t, func(t *testing.T) {
			access := test.host.access()
			access.MayBeBooting = test.booting
			client, err := access.SSH(t.Context(), Request{To: someInstance, User: "u", Signer: signer(1)})
			if err == nil {
				_ = client.Close()
			}
			synctest.Wait()
			if !errors.Is(err, test.err) || !slices.Equal(test.host.pushes, test.pushes) || test.host.open != 0 {
				t.Errorf("%s: %v; pushed at %v; %d left open", name, err, test.host.pushes, test.host.open)
			}
		})
	}
}

func TestALoginHeldUpByAHostKeyPromptGetsASecondPush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const prompt = 71 * time.Second // The first push has expired by then.
		h := &host{}
		tunnel, err := h.access().Tunnel(t.Context(), Request{To: someInstance, User: "u", Key: signer(1).PublicKey()})
		if err != nil {
			t.Fatal(err)
		}
		defer tunnel.Abort()
		conn, _, _, err := ssh.NewClientConn(tunnel, "", &ssh.ClientConfig{
			User: "u",
			Auth: []ssh.AuthMethod{ssh.PublicKeys(signer(1))},
			HostKeyCallback: func(string, net.Addr, ssh.PublicKey) error {
				time.Sleep(prompt)
				return nil
			},
		})
		if err != nil || !slices.Equal(h.pushes, []time.Duration{0, prompt}) {
			t.Fatalf("%v; pushed at %v", err, h.pushes)
		}
		_ = conn.Close()
	})
}

func TestATunnelGoesOnWithOneWarningWhenThePushFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warnings := 0
		request := Request{To: someInstance, User: "u", Key: signer(1).PublicKey(), OnPushFailed: func(error) { warnings++ }}
		tunnel, err := (&host{upAfter: time.Hour}).access().Tunnel(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		defer tunnel.Abort()
		for _, piece := range []string{"SSH-", "2.0-", "x"} {
			if _, err := io.WriteString(tunnel, piece); err != nil {
				t.Fatal(err)
			}
		}
		if greeting, err := tunnel.Greeting(); greeting != "SSH-2.0-Go" || err != nil || warnings != 1 {
			t.Errorf("greeted with %q, %v, after %d warnings", greeting, err, warnings)
		}
	})
}

func TestAPushIsSharedForThirtySecondsAndOnlyWithItsLike(t *testing.T) {
	dir := statedir.Dir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		h := &host{}
		process := func() *Access { return &Access{Pusher: h, Shared: dir} }
		expect := func(access *Access, id, user string, key byte, pushes int) {
			t.Helper()
			request := Request{To: target.ByID(id, target.Scope{}), User: user, Key: signer(key).PublicKey()}
			if err := access.Push(t.Context(), request); err != nil || len(h.pushes) != pushes {
				t.Fatalf("%d pushes, want %d: %v", len(h.pushes), pushes, err)
			}
		}
		expect(process(), "i-1", "a", 1, 1)
		time.Sleep(29 * time.Second)
		sharer := process()
		expect(sharer, "i-1", "a", 1, 1)
		expect(process(), "i-2", "a", 1, 2)
		expect(process(), "i-1", "b", 1, 3)
		expect(process(), "i-1", "a", 2, 4)
		time.Sleep(time.Second)
		expect(sharer, "i-1", "a", 1, 5)
		h.way = keys.ByRunCommand
		expect(sharer, "i-1", "a", 1, 6)
	})
}
