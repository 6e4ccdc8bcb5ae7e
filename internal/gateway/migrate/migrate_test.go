package migrate

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/ledger"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/objects"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/objects/objectstest"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

const (
	instance = "i-0123456789abcdef0"
	pinKey   = "pins/123456789012_us-east-1_" + instance + ".json"
	castID   = "abcdefghijklmnop-1"
	castKey  = "recordings/2026-01-02/" + castID + ".cast"
	signIn   = "signins/keys/ann.json"
	history  = "history/2026-01-02/101500-abc.json"

	header = `{"version":2,"width":80,"height":24}` + "\n"
	event  = `[0.5, "o", "hello"]` + "\n"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, store objects.Store, key, content string) {
	t.Helper()
	must(t, store.Put(t.Context(), key, strings.NewReader(content)))
}

func get(t *testing.T, store objects.Store, key string) string {
	t.Helper()
	content, _, err := store.Get(t.Context(), key)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return string(content)
}

func newPin(t *testing.T) string {
	public, _, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewPublicKey(public)
	content, err := pinfile.Pin{Keys: []ssh.PublicKey{key}}.Encode()
	must(t, err)
	return string(content)
}

func newState(t *testing.T) objects.Folder {
	state := objects.Folder(t.TempDir())
	for key, content := range map[string]string{
		pinKey: newPin(t), castKey: header + event, signIn: "ann", history: "past", "host_key": "secret", "tls/key": "secret",
	} {
		put(t, state, key, content)
	}
	return state
}

// wantOutcomes migrates, and checks the outcomes of the pin, the cast, the sign-in and the history.
func wantOutcomes(t *testing.T, from objects.Folder, to objects.Store, want ...Outcome) {
	t.Helper()
	got := map[string]Outcome{}
	must(t, Run(t.Context(), from, to, func(result Result) { got[result.Key] = result.Outcome }))
	if !maps.Equal(got, map[string]Outcome{pinKey: want[0], castKey: want[1], signIn: want[2], history: want[3]}) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func wantCast(t *testing.T, store objects.Store, want string) {
	t.Helper()
	var cast strings.Builder
	archive := recording.NewArchive(store, t.TempDir(), func() policy.Recordings { return policy.Recordings{} })
	warnings, err := archive.Export(t.Context(), castID, &cast)
	if cast.String() != want || err != nil || warnings != nil {
		t.Errorf("got %d bytes of %d, %q, %v", cast.Len(), len(want), warnings, err)
	}
}

// failing stops taking writes after some number of them.
type failing struct {
	objects.Store
	writes atomic.Int32
}

func (f *failing) Put(ctx context.Context, key string, content io.ReadSeeker) error {
	if f.writes.Add(-1) < 0 {
		return objectstest.ErrDown
	}
	return f.Store.Put(ctx, key, content)
}

func (f *failing) Swap(ctx context.Context, key string, content []byte, from objects.Revision) error {
	if f.writes.Add(-1) < 0 {
		return objectstest.ErrDown
	}
	return f.Store.Swap(ctx, key, content, from)
}

func TestItCarriesOnWhereverItWasInterrupted(t *testing.T) {
	state := newState(t)
	// Each of the four files takes a write and a receipt.
	for writes := range int32(8) {
		store := objectstest.NewRemote(t)
		interrupted := &failing{Store: store}
		interrupted.writes.Store(writes)
		if err := Run(t.Context(), state, interrupted, func(Result) {}); !errors.Is(err, objectstest.ErrDown) {
			t.Fatalf("after %d writes: %v", writes, err)
		}
		must(t, Run(t.Context(), state, store, func(Result) {}))
		wantOutcomes(t, state, store, CopiedBefore, CopiedBefore, CopiedBefore, CopiedBefore)
		for _, key := range []string{pinKey, signIn, history} {
			if get(t, store, key) != get(t, state, key) {
				t.Errorf("%s differs", key)
			}
		}
		wantCast(t, store, header+event)
	}
}

func TestASecondRunBringsNothingBackButTakesWhatHasGrown(t *testing.T) {
	state := newState(t)
	store := objectstest.NewRemote(t)
	wantOutcomes(t, state, store, Copied, Copied, Copied, Copied)
	must(t, store.Delete(t.Context(), signIn))
	grown := header + event + strings.Repeat(`[1, "o", "`+strings.Repeat("x", 1<<20)+"\"]\n", 9)
	put(t, state, castKey, grown)

	wantOutcomes(t, state, store, CopiedBefore, Copied, CopiedBefore, CopiedBefore)
	wantCast(t, store, grown)
	if get(t, store, signIn) != "" {
		t.Error("a void sign-in is back")
	}
}

func TestACrashedReplicasLastRecordAndSpoolAreCopied(t *testing.T) {
	const record = "replicas/vm-1.json"
	state := objects.Folder(t.TempDir())
	store := objectstest.NewRemote(t)
	put(t, state, "spool/GONE/"+castID+".000001-last.0a.cast", header+event)
	for _, content := range []string{"while it ran", "at its end"} {
		put(t, state, record, content)
		must(t, Run(t.Context(), state, store, func(Result) {}))
		if got := get(t, store, record); got != content {
			t.Errorf("got %q, want %q", got, content)
		}
	}
	wantCast(t, store, header+event)
}

func TestItReplacesNothing(t *testing.T) {
	store := objectstest.NewRemote(t)
	theirs := newPin(t)
	put(t, store, pinKey, theirs)
	put(t, store, signIn, "renewed")
	put(t, store, history, "another past")
	must(t, recording.Import(t.Context(), store, castID, strings.NewReader(header+event+event)))

	state := newState(t)
	wantOutcomes(t, state, store, Refused, Refused, Superseded, Refused)
	wantOutcomes(t, state, store, Refused, Refused, CopiedBefore, Refused)
	if get(t, store, pinKey) != theirs || get(t, store, signIn) != "renewed" {
		t.Error("something was replaced")
	}
	wantCast(t, store, header+event+event)

	must(t, pins.New(store, t.TempDir()).Forget(t.Context(), instance))
	wantOutcomes(t, state, store, Superseded, Refused, CopiedBefore, Refused)
	if get(t, store, pinKey) != "" {
		t.Error("a forgotten pin is back")
	}
}

// lossy acknowledges a write, but stores nothing of its content.
type lossy struct{ objects.Store }

func (l lossy) Put(ctx context.Context, key string, _ io.ReadSeeker) error {
	return l.Store.Put(ctx, key, bytes.NewReader(nil))
}

func (l lossy) Swap(ctx context.Context, key string, _ []byte, from objects.Revision) error {
	return l.Store.Swap(ctx, key, nil, from)
}

func TestWhatDoesNotReadBackIsNotCopied(t *testing.T) {
	err := Run(t.Context(), newState(t), lossy{objectstest.NewRemote(t)}, func(result Result) {
		if result.Outcome != Refused {
			t.Errorf("got %+v", result)
		}
	})
	if err == nil || !strings.Contains(err.Error(), castKey) {
		t.Errorf("got %v", err)
	}
}

func TestRecordingsOnAnotherDiskAreCopied(t *testing.T) {
	state := newState(t)
	link := filepath.Join(string(state), "recordings")
	elsewhere := filepath.Join(t.TempDir(), "recordings")
	must(t, errors.Join(os.Rename(link, elsewhere), os.Symlink(elsewhere, link)))
	wantOutcomes(t, state, objectstest.NewRemote(t), Copied, Copied, Copied, Copied)
}

func TestADisconnectOnEitherSideVoidsEarlierSignIns(t *testing.T) {
	state := objects.Folder(t.TempDir())
	store := objectstest.NewRemote(t)
	signInAt := func(name, user string, since time.Time) {
		const format = `{"version":1,"user":%q,"since":%q}`
		put(t, state, "signins/keys/"+name, fmt.Sprintf(format, user, since.Format(time.RFC3339)))
	}
	disconnect := func(side objects.Store, user string) {
		_, err := auth.VoidSignIns(t.Context(), side, user)
		must(t, err)
		_, err = ledger.Give(t.Context(), side, user)
		must(t, err)
	}
	earlier := time.Now().Add(-time.Hour)
	signInAt("ann", "ann", earlier)
	signInAt("cat", "cat", earlier)
	must(t, Run(t.Context(), state, store, func(Result) {}))
	disconnect(state, "ann")
	must(t, Run(t.Context(), state, store, func(Result) {}))
	if replayed := get(t, store, "disconnects/orders.json"); replayed != "" {
		t.Errorf("the new replicas were given an old order: %s", replayed)
	}
	signInAt("bob", "bob", earlier)
	disconnect(store, "bob")
	signInAt("bob-again", "bob", time.Now().Add(time.Hour))
	must(t, Run(t.Context(), state, store, func(Result) {}))

	for name, want := range map[string]bool{"ann": false, "bob": false, "bob-again": true, "cat": true} {
		if got := get(t, store, "signins/keys/"+name) != ""; got != want {
			t.Errorf("%s is signed in: got %t, want %t", name, got, want)
		}
	}
}

// overtaken runs a function when the first part of the cast is looked for.
type overtaken struct {
	objects.Store
	meanwhile func()
}

func (o overtaken) List(ctx context.Context, prefix string) ([]objects.Entry, error) {
	if strings.HasPrefix(prefix, recording.Prefix+castID) {
		o.meanwhile()
	}
	return o.Store.List(ctx, prefix)
}

func TestTwoRunsAtOnceRefuseNoRunningSession(t *testing.T) {
	state := newState(t)
	store := objectstest.NewRemote(t)
	slower := overtaken{Store: store, meanwhile: func() {
		written := state.Put(t.Context(), castKey, strings.NewReader(header+event+event))
		if err := errors.Join(written, Run(t.Context(), state, store, func(Result) {})); err != nil {
			t.Error(err)
		}
	}}
	wantOutcomes(t, state, slower, Copied, Superseded, Copied, Copied)
	wantCast(t, store, header+event+event)
}
