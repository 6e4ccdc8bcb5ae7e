package keys

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

func TestMain(m *testing.M) {
	process.Supervise()
	goleak.VerifyTestMain(m)
}

func acquire(t *testing.T, path string) *Lease {
	t.Helper()
	lease, err := Acquire(t.Context(), path, Ed25519)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lease.Release() })
	return lease
}

func release(t *testing.T, lease *Lease) {
	t.Helper()
	if err := lease.Release(); err != nil {
		t.Error(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestAKeysLife(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys", "id")
	first := acquire(t, path)
	second := acquire(t, path)
	key := keyLine(first.PublicKey())
	if info, _ := os.Stat(path); keyLine(second.PublicKey()) != key || info.Mode().Perm() != 0o600 {
		t.Fatalf("overlapping logins must share one private file: %v", info.Mode())
	}
	release(t, first)
	if !exists(path) {
		t.Fatal("the key was taken from a login in progress")
	}
	release(t, second)
	if exists(path) || !exists(path+".retired") {
		t.Fatal("the last login did not retire the key")
	}

	soonAfter := acquire(t, path)
	release(t, soonAfter)
	if keyLine(soonAfter.PublicKey()) != key {
		t.Fatal("a key that ssh may have seen was replaced")
	}

	longAgo := time.Now().Add(-retiredLife)
	if err := os.Chtimes(path+".retired", longAgo, longAgo); err != nil {
		t.Fatal(err)
	}
	if keyLine(acquire(t, path).PublicKey()) == key || exists(path+".retired") {
		t.Error("an old key was kept")
	}
}

func TestTheLeasedKeyIsAlwaysTheOneOnDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "id")
	var logins sync.WaitGroup
	for range 4 {
		logins.Go(func() {
			for range 100 {
				lease := acquire(t, path)
				if onDisk, err := ReadPublic(path); err != nil || keyLine(onDisk) != keyLine(lease.PublicKey()) {
					t.Errorf("the key changed under a login: %v", err)
				}
				_ = lease.Release()
			}
		})
	}
	logins.Wait()
	if exists(path) {
		t.Error("a key is left in place")
	}
}

func TestFilesThatAreNotOursAreLeftAlone(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(nil)
	block, _ := ssh.MarshalPrivateKeyWithPassphrase(private, "mine", []byte("passphrase"))
	theirs := pem.EncodeToMemory(block)
	for name, test := range map[string]struct {
		suffix  string
		content []byte
		problem string
	}{
		"a locked key":       {"", theirs, ""},
		"not a key":          {"", []byte("notes"), "no SSH key"},
		"under the old name": {".retired", theirs, "in the way"},
	} {
		path := filepath.Join(t.TempDir(), "id")
		if err := os.WriteFile(path+test.suffix, test.content, 0o600); err != nil {
			t.Fatal(err)
		}
		lease, err := Acquire(t.Context(), path, Ed25519)
		if err == nil {
			release(t, lease)
		}
		if (err == nil) != (test.problem == "") || err != nil && !strings.Contains(err.Error(), test.problem) {
			t.Errorf("%s: %v", name, err)
		}
		if after, _ := os.ReadFile(path + test.suffix); !bytes.Equal(after, test.content) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

func keyLine(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}
