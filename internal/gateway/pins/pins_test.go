package pins

import (
	"context"
	"crypto/ed25519"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed/signedtest"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

const (
	instance = "i-0123456789abcdef0"
	host     = "123456789012_us-east-1_" + instance
)

var genuine, impostor = newKey(), newKey()

func newPins(objects store.Store, dir string) *Pins { return New(signedtest.NewStore(objects, dir)) }

func newKey() ssh.PublicKey {
	public, _, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewPublicKey(public)
	return key
}

// begin starts a login, and returns what checks the key that the instance then offers.
func begin(t *testing.T, replica *Pins, console ...ssh.PublicKey) func(ssh.PublicKey) error {
	attest := func(context.Context) ([]ssh.PublicKey, error) { return console, nil }
	var config ssh.ClientConfig
	err := replica.Check(login.HostKeys{InstanceID: instance, Host: host, Attest: attest})(t.Context(), &config)
	return func(key ssh.PublicKey) error {
		if err != nil {
			return err
		}
		return config.HostKeyCallback("", nil, key)
	}
}

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// stale never sees a pin before it writes, as when another replica comes in between.
type stale struct {
	store.Store
	wrote bool
}

func (s *stale) Get(ctx context.Context, key string) ([]byte, store.Revision, error) {
	if !s.wrote {
		key += ".absent"
	}
	return s.Store.Get(ctx, key)
}

func (s *stale) Swap(ctx context.Context, key string, content []byte, from store.Revision) error {
	s.wrote = true
	return s.Store.Swap(ctx, key, content, from)
}

func TestOfTwoReplicasAtFirstUseOnePins(t *testing.T) {
	objects := storetest.NewRemote(t)
	want(t, begin(t, newPins(objects, t.TempDir()))(genuine), nil)
	want(t, begin(t, newPins(&stale{Store: objects}, t.TempDir()))(impostor), pinfile.ErrMismatch)
	want(t, begin(t, newPins(&stale{Store: objects}, t.TempDir()))(genuine), nil)
}

func TestAStoreThatIsDownIsNotAMissingPin(t *testing.T) {
	objects := storetest.NewRemote(t)
	dir := t.TempDir()
	refreshed := newPins(objects, t.TempDir())
	want(t, begin(t, newPins(objects, dir))(genuine), nil)
	want(t, refreshed.Refresh(t.Context()), nil)

	objects.Down.Store(true)
	want(t, refreshed.Refresh(t.Context()), storetest.ErrDown)
	want(t, begin(t, newPins(objects, t.TempDir()))(impostor), storetest.ErrDown)
	restarted := newPins(objects, dir)
	for _, replica := range []*Pins{restarted, refreshed} {
		want(t, begin(t, replica)(impostor), pinfile.ErrMismatch)
		want(t, begin(t, replica)(genuine), nil)
	}
}

func TestAFirstUseThatCannotBePinnedIsRefused(t *testing.T) {
	objects := storetest.NewRemote(t)
	offer := begin(t, newPins(objects, t.TempDir()))
	objects.Down.Store(true)
	want(t, offer(genuine), storetest.ErrDown)
}

func TestALaterKeyExchangeKeepsToTheLoginsPin(t *testing.T) {
	replica := newPins(storetest.NewRemote(t), t.TempDir())
	offer := begin(t, replica)
	want(t, offer(genuine), nil)
	want(t, replica.Forget(t.Context(), instance), nil)
	want(t, offer(impostor), pinfile.ErrMismatch)
	want(t, offer(genuine), nil)
}

func TestForgettingReachesOtherReplicasAndTheirCopies(t *testing.T) {
	objects := storetest.NewRemote(t)
	one := newPins(objects, t.TempDir())
	other := newPins(objects, t.TempDir())
	want(t, begin(t, one, genuine)(genuine), nil)
	want(t, other.Forget(t.Context(), instance), nil)
	want(t, one.Refresh(t.Context()), nil)

	objects.Down.Store(true)
	want(t, begin(t, one)(genuine), storetest.ErrDown)
	want(t, other.Forget(t.Context(), instance), storetest.ErrDown)
	objects.Down.Store(false)
	// The console still shows the old key.
	rebuilt := newKey()
	want(t, begin(t, one, genuine)(rebuilt), nil)
	want(t, begin(t, other)(genuine), pinfile.ErrMismatch)
}

func TestAPinThatWasNotMigratedHoldsUntilItIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		want(t, pinfile.Verify(pinfile.Folder{Dir: dir + "/pins"}, host, genuine, nil), nil)
		replica := newPins(storetest.NewRemote(t), dir)
		want(t, begin(t, replica)(impostor), pinfile.ErrMismatch)

		time.Sleep(time.Second)
		want(t, replica.Forget(t.Context(), instance), nil)
		time.Sleep(2 * login.ForgottenFor)
		want(t, begin(t, replica)(impostor), nil)
	})
}

func TestADamagedPinRefusesUntilItIsForgotten(t *testing.T) {
	objects := store.Folder(t.TempDir())
	replica := newPins(objects, string(objects))
	want(t, objects.Put(t.Context(), keyOf(host), strings.NewReader("{")), nil)
	if err := begin(t, replica)(genuine); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v", err)
	}
	want(t, replica.Forget(t.Context(), instance), nil)
	want(t, begin(t, replica)(genuine), nil)
}
