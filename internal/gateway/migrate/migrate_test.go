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
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed/signedtest"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

const (
	instance = "i-0123456789abcdef0"
	pinKey   = "pins/123456789012_us-east-1_" + instance + ".json"
	castID   = "abcdefghijklmnop-1"
	castKey  = "recordings/2026-01-02/" + castID + ".cast"
	signIn   = "signins/keys/ann.json"
	batch    = "history/2026-01-02/101500-abc.json"

	header = `{"version":2,"width":80,"height":24}` + "\n"
	event  = `[0.5, "o", "hello"]` + "\n"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, objects store.Store, key, content string) {
	t.Helper()
	must(t, objects.Put(t.Context(), key, strings.NewReader(content)))
}

func get(t *testing.T, objects store.Store, key string) string {
	t.Helper()
	content, _, err := objects.Get(t.Context(), key)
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

func newState(t *testing.T) store.Folder {
	state := store.Folder(t.TempDir())
	for key, content := range map[string]string{
		pinKey: newPin(t), castKey: header + event, signIn: "ann", batch: "past", "host_key": "secret", "tls/key": "secret",
	} {
		put(t, state, key, content)
	}
	return state
}

func run(t *testing.T, from store.Folder, to store.Store, report func(Result)) error {
	return Run(t.Context(), from, signedtest.NewStore(to, t.TempDir()), report)
}

// wantOutcomes migrates, and checks the outcomes of the pin, the cast, the sign-in and the history.
func wantOutcomes(t *testing.T, from store.Folder, to store.Store, want ...Outcome) {
	t.Helper()
	got := map[string]Outcome{}
	must(t, run(t, from, to, func(result Result) { got[result.Key] = result.Outcome }))
	if !maps.Equal(got, map[string]Outcome{pinKey: want[0], castKey: want[1], signIn: want[2], batch: want[3]}) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func wantCast(t *testing.T, objects store.Store, want string) {
	t.Helper()
	var cast strings.Builder
	reader := recording.NewArchive(signedtest.NewStore(objects, t.TempDir()), nil).NewReader(t.Context())
	reading, err := reader.Read(t.Context(), castID, &cast)
	if warnings := reading.Warnings; cast.String() != want || err != nil || len(warnings) != 1 {
		t.Errorf("got %d bytes of %d, %q, %v", cast.Len(), len(want), warnings, err)
	}
}

// failing stops taking writes after some number of them.
type failing struct {
	store.Store
	writes atomic.Int32
}

func (f *failing) Put(ctx context.Context, key string, content io.ReadSeeker) error {
	if f.writes.Add(-1) < 0 {
		return storetest.ErrDown
	}
	return f.Store.Put(ctx, key, content)
}

func (f *failing) Swap(ctx context.Context, key string, content []byte, from store.Revision) error {
	if f.writes.Add(-1) < 0 {
		return storetest.ErrDown
	}
	return f.Store.Swap(ctx, key, content, from)
}

func TestItCarriesOnWhereverItWasInterrupted(t *testing.T) {
	state := newState(t)
	// The origin takes two writes, and each of the four files a write and a receipt.
	for writes := range int32(10) {
		objects := storetest.NewRemote(t)
		interrupted := &failing{Store: objects}
		interrupted.writes.Store(writes)
		if err := run(t, state, interrupted, func(Result) {}); !errors.Is(err, storetest.ErrDown) {
			t.Fatalf("after %d writes: %v", writes, err)
		}
		must(t, run(t, state, objects, func(Result) {}))
		wantOutcomes(t, state, objects, CopiedBefore, CopiedBefore, CopiedBefore, CopiedBefore)
		for _, key := range []string{pinKey, signIn, batch} {
			if get(t, objects, key) != get(t, state, key) {
				t.Errorf("%s differs", key)
			}
		}
		wantCast(t, objects, header+event)
	}
}

func TestASecondRunBringsNothingBackButTakesWhatHasGrown(t *testing.T) {
	state := newState(t)
	objects := storetest.NewRemote(t)
	wantOutcomes(t, state, objects, Copied, Copied, Copied, Copied)
	must(t, objects.Delete(t.Context(), signIn))
	grown := header + event + strings.Repeat(`[1, "o", "`+strings.Repeat("x", 1<<20)+"\"]\n", 9)
	put(t, state, castKey, grown)

	wantOutcomes(t, state, objects, CopiedBefore, Copied, CopiedBefore, CopiedBefore)
	wantCast(t, objects, grown)
	if get(t, objects, signIn) != "" {
		t.Error("a void sign-in is back")
	}
}

func TestACrashedReplicasLastRecordAndSpoolAreCopied(t *testing.T) {
	const record = "replicas/vm-1.json"
	state := store.Folder(t.TempDir())
	objects := storetest.NewRemote(t)
	put(t, state, "spool/GONE/"+castID+".000001-last.0a.cast", header+event)
	for _, content := range []string{"while it ran", "at its end"} {
		put(t, state, record, content)
		must(t, run(t, state, objects, func(Result) {}))
		if got := get(t, objects, record); got != content {
			t.Errorf("got %q, want %q", got, content)
		}
	}
	wantCast(t, objects, header+event)
}

func TestItReplacesNothing(t *testing.T) {
	objects := storetest.NewRemote(t)
	theirs := newPin(t)
	put(t, objects, pinKey, theirs)
	put(t, objects, signIn, "renewed")
	put(t, objects, batch, "another past")
	must(t, recording.Import(t.Context(), objects, castID, strings.NewReader(header+event+event)))

	state := newState(t)
	wantOutcomes(t, state, objects, Refused, Refused, Superseded, Refused)
	wantOutcomes(t, state, objects, Refused, Refused, CopiedBefore, Refused)
	if get(t, objects, pinKey) != theirs || get(t, objects, signIn) != "renewed" {
		t.Error("something was replaced")
	}
	wantCast(t, objects, header+event+event)

	must(t, pins.New(signedtest.NewStore(objects, t.TempDir())).Forget(t.Context(), instance))
	wantOutcomes(t, state, objects, Superseded, Refused, CopiedBefore, Refused)
	if get(t, objects, pinKey) != "" {
		t.Error("a forgotten pin is back")
	}
}

// lossy acknowledges a write, but stores nothing of its content.
type lossy struct{ store.Store }

func (l lossy) Put(ctx context.Context, key string, content io.ReadSeeker) error {
	if key != signed.OriginKey {
		content = bytes.NewReader(nil)
	}
	return l.Store.Put(ctx, key, content)
}

func (l lossy) Swap(ctx context.Context, key string, content []byte, from store.Revision) error {
	if key != signed.OriginKey {
		content = nil
	}
	return l.Store.Swap(ctx, key, content, from)
}

func TestWhatDoesNotReadBackIsNotCopied(t *testing.T) {
	err := run(t, newState(t), lossy{storetest.NewRemote(t)}, func(result Result) {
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
	wantOutcomes(t, state, storetest.NewRemote(t), Copied, Copied, Copied, Copied)
}

func TestADisconnectOnEitherSideVoidsEarlierSignIns(t *testing.T) {
	state := store.Folder(t.TempDir())
	objects := storetest.NewRemote(t)
	signInAt := func(name, user string, since time.Time) {
		const format = `{"version":1,"user":%q,"since":%q}`
		put(t, state, "signins/keys/"+name, fmt.Sprintf(format, user, since.Format(time.RFC3339)))
	}
	disconnect := func(side store.Store, user string) {
		_, err := auth.VoidSignIns(t.Context(), side, user)
		must(t, err)
		_, err = history.Orders.Give(t.Context(), side, history.Order{User: user})
		must(t, err)
	}
	earlier := time.Now().Add(-time.Hour)
	signInAt("ann", "ann", earlier)
	signInAt("cat", "cat", earlier)
	must(t, run(t, state, objects, func(Result) {}))
	disconnect(state, "ann")
	must(t, run(t, state, objects, func(Result) {}))
	if replayed := get(t, objects, "disconnects/orders.json"); replayed != "" {
		t.Errorf("the new replicas were given an old order: %s", replayed)
	}
	signInAt("bob", "bob", earlier)
	disconnect(objects, "bob")
	signInAt("bob-again", "bob", time.Now().Add(time.Hour))
	must(t, run(t, state, objects, func(Result) {}))

	for name, want := range map[string]bool{"ann": false, "bob": false, "bob-again": true, "cat": true} {
		if got := get(t, objects, "signins/keys/"+name) != ""; got != want {
			t.Errorf("%s is signed in: got %t, want %t", name, got, want)
		}
	}
}

// overtaken runs a function when the first part of the cast is looked for.
type overtaken struct {
	store.Store
	meanwhile func()
}

func (o overtaken) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	if strings.HasPrefix(prefix, recording.Prefix+castID) {
		o.meanwhile()
	}
	return o.Store.List(ctx, prefix)
}

func TestTwoRunsAtOnceRefuseNoRunningSession(t *testing.T) {
	state := newState(t)
	objects := storetest.NewRemote(t)
	slower := overtaken{Store: objects, meanwhile: func() {
		written := state.Put(t.Context(), castKey, strings.NewReader(header+event+event))
		if err := errors.Join(written, run(t, state, objects, func(Result) {})); err != nil {
			t.Error(err)
		}
	}}
	wantOutcomes(t, state, slower, Copied, Superseded, Copied, Copied)
	wantCast(t, objects, header+event+event)
}
