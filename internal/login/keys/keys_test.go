package keys

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"golang.org/x/crypto/ssh"
)

func TestAPublicKeyThatPowerShellRedirectedIsRead(t *testing.T) {
	signer, err := NewSigner(Ed25519)
	if err != nil {
		t.Fatal(err)
	}
	want := ssh.MarshalAuthorizedKey(signer.PublicKey())
	text := "\ufeff" + strings.TrimSpace(string(want)) + " ann\r\n"
	content, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
	path := filepath.Join(t.TempDir(), "key.pub")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadPublic(path); err != nil || !bytes.Equal(ssh.MarshalAuthorizedKey(got), want) {
		t.Errorf("got %v, %v", got, err)
	}
}
