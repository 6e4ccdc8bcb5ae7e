package pinfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

func newKey(t *testing.T) ssh.PublicKey {
	signer, err := keys.NewSigner(keys.Ed25519)
	if err != nil {
		t.Fatal(err)
	}
	return signer.PublicKey()
}

// Pins that users have must open in every later release.
func TestAPinOfVersionOneOpens(t *testing.T) {
	const line = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
	pins := Folder{Dir: t.TempDir()}
	stored := `{"version":1,"keys":["` + line + `"],"attested":true,"made":"2026-01-02T03:04:05Z"}`
	if err := os.WriteFile(filepath.Join(pins.Dir, "i-1%3A2222.json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	hosts, _ := pins.Hosts()
	pin, err := pins.Get(strings.Join(hosts, ""))
	if err != nil || pin.Host != "i-1:2222" || keyLine(pin.Keys[0]) != line || !pin.Attested {
		t.Fatalf("got %+v, %v", pin, err)
	}
	if err := Verify(pins, "i-1:2222", newKey(t), nil); !errors.Is(err, ErrMismatch) {
		t.Errorf("another key: %v", err)
	}
}

func TestAHostsNameStaysInsideTheFolder(t *testing.T) {
	parent := t.TempDir()
	if err := Verify(Folder{Dir: filepath.Join(parent, "pins")}, "../../../x", newKey(t), nil); err != nil {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(parent); len(entries) != 1 {
		t.Errorf("wrote %v", entries)
	}
}

func keyLine(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}
